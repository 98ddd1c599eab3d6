/** How users and teams are named on a page, and which one some typed text means. */

export type Named = { name: string; display_name: string | null };

/** A console account's id is its email with a prefix. */
export const personLabel = (user: string | null, displayName?: string | null) =>
  displayName ?? user?.replace(/^console:/, "") ?? "";

/** An approval's `decided_by` is a key's id when a service key decided for no user. */
export const isKeyId = (name: string | null) => /^key_[0-9a-f]{30}$/.test(name ?? "");

/** The name that is the text exactly, or else the only one that differs from it in case or prefix alone. */
export function nameMeant(text: string, candidates: Named[]): string | undefined {
  const names = candidates.map(({ name }) => name);
  if (names.includes(text)) return text;
  const alike = names.filter((name) => personLabel(name).toLowerCase() === personLabel(text).toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}
