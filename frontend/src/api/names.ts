import { body, client, type Schemas } from "./client";

export type Kind = "user" | "team";
export type Name = Schemas["NamePublic"];

const MOST_SUGGESTED = 8;
// A name may have 256 characters, and all of a batch are in one URL.
const MOST_IN_BATCH = 20;

const list = async (query: { kind: Kind; q?: string; name?: string[]; limit?: number }) =>
  (await body(client.GET("/v1/names", { params: { query } }))).data;

export const findName = async (kind: Kind, name: string): Promise<Name | undefined> =>
  (await list({ kind, name: [name] }))[0];

/** The exact match comes first, however many newer names contain it. */
export async function suggestNames(kind: Kind, text: string): Promise<Name[]> {
  const [exact, others] = await Promise.all([
    text ? findName(kind, text) : undefined,
    list({ kind, q: text || undefined, limit: MOST_SUGGESTED }),
  ]);
  return exact ? [exact, ...others.filter(({ id }) => id !== exact.id)] : others;
}

let batch: { names: string[]; found: Promise<Name[]> } | undefined;

/** The rows of a table ask in the same moment, and share a request. */
export async function displayNameOf(user: string): Promise<string | null> {
  if (!batch || batch.names.length === MOST_IN_BATCH) {
    const names: string[] = [];
    const found = new Promise((resume) => setTimeout(resume)).then(() => {
      if (batch?.names === names) batch = undefined;
      return list({ kind: "user", name: names });
    });
    batch = { names, found };
  }
  batch.names.push(user);
  return (await batch.found).find(({ name }) => name === user)?.display_name ?? null;
}
