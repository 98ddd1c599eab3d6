import { useRef, useState } from "react";
import { explain, type Schemas } from "@/api/client";
import { readText } from "@/lib/files";
import { isWebUrl } from "@/lib/location";
import { Button } from "@/ui/button";
import { Field, Input } from "@/ui/field";
import { type DocumentSource, usePreview } from "./operations";

let lastKey = 0;
const sourceOf = (request: DocumentSource["request"], team?: string) => ({ key: `${++lastKey}`, request, team });

/** The fields that give a REST API's document, and what it yields. `toSave` is undefined if the listed one stays. */
export function useApiDocument(server: Schemas["ServerPublic"] | undefined, baseUrl: string) {
  const stored = server?.settings?.openapi as string | undefined;
  const storedUrl = isWebUrl(stored) ? stored : "";
  const listed = () => (server && stored ? sourceOf({ server: server.name }, server.team ?? undefined) : null);
  const [source, setSource] = useState(listed);
  const [address, setAddress] = useState(storedUrl);
  const [file, setFile] = useState<{ text?: string; error?: string }>({});
  const fileInput = useRef<HTMLInputElement>(null);
  const preview = usePreview(source);
  const isNewAddress = address.trim() !== "" && address.trim() !== storedUrl;

  function read(openapi: string | undefined) {
    const url = isWebUrl(baseUrl.trim()) && baseUrl !== server?.url ? baseUrl.trim() : undefined;
    setSource(openapi ? sourceOf({ openapi, url }) : listed());
  }
  function type(text: string) {
    setAddress(text);
    setFile({});
    setSource(null);
    if (fileInput.current) fileInput.current.value = "";
  }
  async function choose(chosen: File | undefined) {
    setFile({});
    setSource(null);
    if (!chosen) return;
    try {
      const text = await readText(chosen);
      if (!text.trim()) throw new Error(`${chosen.name} is empty.`);
      setFile({ text });
      setAddress("");
      read(text);
    } catch (error) {
      setFile({ error: explain(error) });
    }
  }
  const given = file.text ?? (isNewAddress ? address.trim() : undefined);

  const fields = (
    <div className="grid gap-4 sm:grid-cols-[3fr_2fr]">
      <Field
        label="OpenAPI document"
        hint={stored && !storedUrl ? "Leave it empty to keep the one that was uploaded." : "Its URL. JSON or YAML."}
      >
        <div className="flex gap-2">
          <Input
            type="url"
            placeholder="https://api.example.com/openapi.json"
            value={address}
            onChange={({ target }) => type(target.value)}
            onKeyDown={(event) => {
              if (event.key !== "Enter") return;
              event.preventDefault();
              read(given);
            }}
          />
          <Button busy={preview.isFetching} disabled={!given && !stored} onClick={() => read(given)}>
            Read
          </Button>
        </div>
      </Field>
      <Field label="Or its file" error={file.error}>
        <Input
          ref={fileInput}
          type="file"
          accept=".json,.yaml,.yml,.txt"
          className="content-center file:mr-3 file:font-medium file:text-accent"
          onChange={({ target }) => choose(target.files?.[0])}
        />
      </Field>
    </div>
  );

  function toSave(): string | undefined {
    if (file.error) throw new Error(file.error);
    if (!given && !stored) throw new Error("Give the OpenAPI document's URL, or choose its file.");
    return given;
  }
  return { fields, preview, toSave };
}
