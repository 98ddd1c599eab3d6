import { useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { body, client, refresh } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { store } from "@/lib/stored";
import { Notice } from "@/ui/notice";
import { Composer, type Input } from "./composer";
import { fieldsOf, type Options, OptionsButton, USUAL, Variables } from "./options";

/** Begins a session, and goes to it. */
export function Start({
  agent,
  version,
  ...rest
}: {
  agent?: string;
  version?: number;
  suggestion?: string;
  autoFocus?: boolean;
}) {
  const [options, setOptions] = useState<Options>({ ...USUAL, agent: agent ?? "", version });
  const navigate = useNavigate();
  async function start(input: Input) {
    const run = await body(client.POST("/v1/runs", { body: { input, ...fieldsOf(options) } }));
    store(`options.${run.session_id}`, options);
    void refresh("/v1/sessions", "/v1/runs");
    await navigate({ to: `/sessions/${run.session_id}` });
  }
  return (
    <Composer
      id={rest.suggestion ? "first" : "new"}
      placeholder="Ask for something"
      onSend={start}
      fields={<Variables options={options} onChange={setOptions} />}
      options={<OptionsButton options={options} onChange={setOptions} />}
      {...rest}
    />
  );
}

export function ModelNotice() {
  const { info, isAdmin } = useViewer();
  const { scripted, default_model } = info;
  if (default_model && !scripted) return null;
  if (!scripted && !isAdmin) {
    return (
      <Notice tone="warn" title="There is no default model">
        Choose a saved agent or a model for the message, or ask the service's operator to set a default.
      </Notice>
    );
  }
  return (
    <Notice tone={scripted ? "accent" : "warn"} title={scripted ? "The model is scripted" : "No model is set up"}>
      {scripted ? "It follows a few keywords, and its prices are made up. For a real one, set " : "Set "}
      <code>ANTHROPIC_API_KEY</code>, <code>OPENAI_API_KEY</code> or <code>GOOGLE_API_KEY</code> in the service's
      environment or its <code>.env</code> file, and start it again.
    </Notice>
  );
}
