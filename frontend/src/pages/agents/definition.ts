/** Between an agent as the API has it and the values of its form. */

import type { Schemas } from "@/api/client";
import type { JsonObject } from "@/lib/json";
import { namesIn, objectIn, orNull } from "../settings/form";
import type { Agent } from "./access";
import { ONLY_ME } from "./sharing";

export const ABILITIES = [
  ["memory", "Memory", "Keeps notes on its user across sessions."],
  ["workspace", "Workspace", "Reads and writes the session's files."],
  ["ask_user", "Questions", "Can stop to ask its user something."],
  ["code_mode", "Code mode", "Calls tools from programs that it writes."],
  ["spawn_agents", "Copies", "Can delegate to copies of itself."],
] as const;

export const OTHER_FIELDS = "Other fields";

const NOT_EDITABLE = ["id", "user", "team", "created_at", "updated_at", "name", "shared", "version", "placeholders"];
const WITH_CONTROLS = [
  "description",
  "model",
  "instructions",
  "connections",
  "servers",
  "skills",
  "sub_agents",
  "budget",
  ...ABILITIES.map(([name]) => name),
];

const without = (fields: object, names: string[]): JsonObject =>
  Object.fromEntries(Object.entries(fields).filter(([name]) => !names.includes(name)));
const numberIn = (text: string) => (text ? Number(text) : null);

export const definitionOf = (agent: Agent) => without(agent, NOT_EDITABLE);

export function valuesOf(agent?: Agent) {
  return {
    name: agent?.name ?? "",
    audience: ONLY_ME,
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
    other: agent ? JSON.stringify(without(definitionOf(agent), WITH_CONTROLS), null, 2) : "",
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
