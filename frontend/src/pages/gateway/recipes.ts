export const CLIENTS = ["Claude", "Claude Code", "Cursor", "VS Code"] as const;

export type ClientName = (typeof CLIENTS)[number];
export type Target = { publicUrl: string; connection: string; key?: string };
export type Recipe = { before: string; text: string; after: string };

export const endpointOf = ({ publicUrl, connection }: Target) => `${publicUrl}/mcp${connection && `/${connection}`}`;

const json = (value: object) => JSON.stringify(value, null, 2);
const quoted = (word: string) => (/^[\w:/.@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** What to paste into a client, and where. With no key, the client signs in with OAuth. */
export function recipe(client: ClientName, target: Target): Recipe {
  const { publicUrl, connection, key } = target;
  const url = endpointOf(target);
  const name = connection ? `deputize-${connection}` : "deputize";
  const headers = key ? { Authorization: `Bearer ${key}` } : undefined;
  const consent = "Your browser then opens here, and you choose which connections it may use.";
  const secret = "The key is a secret, so keep this out of version control.";
  switch (client) {
    case "Claude": {
      if (!key)
        return {
          before: "In Claude's settings, open Connectors, add a custom connector, and paste this URL.",
          text: url,
          after: consent,
        };
      const env = { DEPUTIZE_URL: publicUrl, DEPUTIZE_API_KEY: key };
      return {
        before: "In Claude Desktop's settings, open Developer, and add this to `claude_desktop_config.json`.",
        text: json({
          mcpServers: { [name]: { command: "deputize", args: ["stdio", connection].filter(Boolean), env } },
        }),
        after: "Then restart Claude. If it cannot find `deputize`, give the command's full path.",
      };
    }
    case "Claude Code": {
      const header = headers ? ["--header", `Authorization: ${headers.Authorization}`] : [];
      return {
        before: "Run this in a terminal.",
        text: ["claude", "mcp", "add", "--transport", "http", name, url, ...header].map(quoted).join(" "),
        after: key
          ? "Type `/mcp` in Claude Code to see its tools."
          : `Type \`/mcp\` in Claude Code to sign in. ${consent}`,
      };
    }
    case "Cursor":
      return {
        before: "Add this to `~/.cursor/mcp.json`.",
        text: json({ mcpServers: { [name]: { url, headers } } }),
        after: key ? secret : `Connect it in Cursor's MCP settings. ${consent}`,
      };
    case "VS Code":
      return {
        before: "Run the command `MCP: Open User Configuration`, and add this.",
        text: json({ servers: { [name]: { type: "http", url, headers } } }),
        after: key ? secret : `Start the server from that file. ${consent}`,
      };
  }
}
