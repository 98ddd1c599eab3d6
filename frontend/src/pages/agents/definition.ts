/** Between an agent as the API has it and the values of its form. */

import type { Schemas } from "@/api/client";
import type { JsonObject } from "@/lib/json";
import { namesIn, objectIn, orNull } from "../settings/form";
import type { Agent } from "./access";
import type { Audience } from "./sharing";

export const ABILITIES = [
  ["memory", "Memory", "Keeps notes on its user across sessions."],
  ["workspace", "Workspace", "Reads and writes the session's files."],
  ["ask_user", "Questions", "Can stop to ask its user something."],
  ["code_mode", "Code mode", "Calls tools from programs that it writes."],
  ["spawn_agents", "Copies", "Can delegate to copies of itself."],
] as const;

export const OTHER_FIELDS = "Other fields";

/** The browser shows `title` when the pattern is not met. */
export const NAME_FORMAT = {
  pattern: "[a-z0-9][a-z0-9_\\-]{0,63}",
  title: "Up to 64 lower-case letters, digits, - and _, starting with a letter or a digit.",
};

const WITH_CONTROLS = [
  "description",
  "instructions",
  "model",
  "connections",
  "servers",
  "skills",
  "sub_agents",
  "budget",
  ...ABILITIES.map(([name]) => name),
] as const;

type Definition = Omit<Schemas["AgentCreate"], "name" | "shared" | "team">;

/** The fields under Advanced, each with the value that resets it. The type makes a new field of the API need one. */
const OTHER_DEFAULTS: Required<Omit<Definition, (typeof WITH_CONTROLS)[number]>> = {
  rules: [],
  allow_tools: null,
  deny_tools: [],
  tool_options: {},
  tool_search: null,
  max_parallel_calls: 4,
  host_tools: [],
  fallback_models: [],
  model_settings: {},
  output_schema: null,
  output_repairs: 1,
  reminders: [],
  compaction: {},
  code_limits: {},
};

const only = (agent: Agent, names: string[]): JsonObject =>
  Object.fromEntries(names.map((name) => [name, agent[name as keyof Agent]]));
const numberIn = (text: string) => (text ? Number(text) : null);

/** All that makes one version differ from another. */
export const definitionOf = (agent: Agent) => only(agent, [...WITH_CONTROLS, ...Object.keys(OTHER_DEFAULTS)]);

export function valuesOf(agent?: Agent) {
  return {
    name: agent?.name ?? "",
    audience: { kind: "user", team: "" } as Audience,
    description: agent?.description ?? "",
    model: agent?.model ?? "",
    instructions: agent?.instructions ?? "",
    usesEveryConnection: !agent?.connections,
    connections: agent?.connections?.join(", ") ?? "",
    servers: agent?.servers.join(", ") ?? "",
    skills: agent?.skills.join(", ") ?? "",
    sub_agents: agent?.sub_agents.join(", ") ?? "",
    memory: agent?.memory ?? false,
    workspace: agent?.workspace ?? false,
    ask_user: agent?.ask_user ?? false,
    code_mode: agent?.code_mode ?? false,
    spawn_agents: agent?.spawn_agents ?? false,
    turns: `${agent?.budget.turns ?? ""}`,
    tokens: `${agent?.budget.tokens ?? ""}`,
    cost: agent?.budget.cost_usd ?? "",
    seconds: `${agent?.budget.seconds ?? ""}`,
    other: agent ? JSON.stringify(only(agent, Object.keys(OTHER_DEFAULTS)), null, 2) : "",
  };
}

export type Values = ReturnType<typeof valuesOf>;

function fieldsOf(values: Values): JsonObject {
  return {
    description: values.description,
    model: orNull(values.model),
    instructions: values.instructions,
    connections: values.usesEveryConnection ? null : (namesIn(values.connections) ?? []),
    servers: namesIn(values.servers) ?? [],
    skills: namesIn(values.skills) ?? [],
    sub_agents: namesIn(values.sub_agents) ?? [],
    budget: {
      turns: numberIn(values.turns) ?? undefined,
      tokens: numberIn(values.tokens),
      cost_usd: orNull(values.cost),
      seconds: numberIn(values.seconds),
    },
    ...Object.fromEntries(ABILITIES.map(([name]) => [name, values[name]])),
    ...OTHER_DEFAULTS,
    ...objectIn(OTHER_FIELDS, values.other),
  };
}

/** Only what was edited is sent, so that nobody else's change to another field is undone. */
export function changes(before: Values, after: Values): Schemas["AgentUpdate"] {
  const old = fieldsOf(before);
  return Object.fromEntries(
    Object.entries(fieldsOf(after)).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(old[name])),
  );
}
