import { useNavigate, useParams, useSearch } from "@tanstack/react-router";

/** Empty, unless a proxy serves the console under a path. */
export const basePath = (document.querySelector("base")?.getAttribute("href") ?? "/").replace(/\/$/, "");

/** The segments after the section's own: ["keys"] at /settings/keys. */
export function useSubpath(): string[] {
  const { _splat = "" }: { _splat?: string } = useParams({ strict: false });
  return _splat.split("/").filter(Boolean);
}

type Search = Record<string, string | undefined>;

/** State that is kept in the URL's query. Setting a value to undefined removes it. */
export function useQueryString(): [Search, (changes: Search) => void] {
  const search: Search = useSearch({ strict: false });
  const navigate = useNavigate();
  const change = (changes: Search) =>
    void navigate({ to: ".", search: (old: Search) => ({ ...old, ...changes }), replace: true, resetScroll: false });
  return [search, change];
}

/** For a URL that a server or a model supplied. */
export function isWebUrl(url: string | null | undefined): url is string {
  return /^https?:\/\//i.test(url ?? "");
}
