/** `https://mcp.example.com/mcp` suggests `example`. */
export function nameFor(url: string): string {
  const labels = URL.canParse(url) ? new URL(url).hostname.split(".") : [];
  return labels.find((label) => /^[a-z]/.test(label) && !["mcp", "api", "www"].includes(label)) ?? "";
}

/** A server's name as a connection's, with room left for a prefix or a number. */
export function slug(name: string): string {
  const words = name
    .toLowerCase()
    .slice(0, 56)
    .match(/[a-z0-9]+/g);
  return words?.join("-") ?? "";
}
