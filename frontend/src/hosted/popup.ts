import { host } from "@/lib/host";
import type { Connection } from "@/pages/connections/types";

/** Tells the page that opened this one, and closes. A provider's page may have cut the tie, and then neither works. */
export function closePopup(status: "connected" | "closed", all: Connection[]): void {
  const connections = all.map(({ id, name, server, status }) => ({ id, name, server, status }));
  if (host.popupOrigin) window.opener?.postMessage({ type: "deputize:connect", status, connections }, host.popupOrigin);
  else console.warn("The `popup` origin is not in DEPUTIZE_CORS_ORIGINS, so its page is told nothing.");
  window.close();
}
