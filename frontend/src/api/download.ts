import { ConnectionFailed } from "@deputize/client";
import { basePath } from "@/lib/location";
import { useChange } from "./change";
import { send } from "./client";

/** `path` is the API's, as in `/v1/usage?format=csv`. */
export type Downloadable = { path: string; name: string };

/** Saves a file once all of it has come. A link would fail with no message. */
export async function download({ path, name }: Downloadable): Promise<void> {
  const reply = await send(new Request(basePath + path));
  const file = await reply.blob().catch((cause) => {
    throw new ConnectionFailed("disconnected", "The reply was cut off.", { cause });
  });
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** A toast tells of a failure. */
export const useDownload = () => useChange({ mutationFn: download });
