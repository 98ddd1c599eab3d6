import { PopupBlocked } from "./errors.js";
import type { Abortable, Schemas } from "./request.js";
import type { Connections } from "./resources.js";
import { sleep } from "./transport.js";

const WATCH_SECONDS = 0.25;
const POLL_SECONDS = 2;
/** How long the person must be back on this page, during a consent, before the popup is taken for closed. */
const CONSENT_GRACE_SECONDS = 30;
const LONGEST_POLLING_SECONDS = 15 * 60;

export type ConnectOptions = Abortable & {
  /** The one listed server to offer. */
  server?: string;
  /** Gets a login link with this `next` from your backend. Without it, the service sends the popup to sign in. */
  loginLink?: (next: string) => string | Promise<string>;
};

export type ConnectResult = {
  /** `connected` if the named server is connected or, with none named, if the person connected anything. */
  status: "connected" | "closed";
  connections: Pick<Schemas["ConnectionPublic"], "id" | "name" | "server" | "status">[];
};

type Connection = Schemas["ConnectionPublic"];

export async function connectInPopup(url: string, api: Connections, options: ConnectOptions): Promise<ConnectResult> {
  const { server, loginLink } = options;
  options.signal?.throwIfAborted();
  if (typeof window === "undefined") throw new TypeError("`connect` opens a popup, so it needs a browser.");
  // A browser allows this only within a click, so it comes before any `await`.
  const popup = window.open("", "_blank", "popup,width=520,height=720");
  if (!popup) {
    const fix = "Call `connect` within a click, before any `await`, or ask the person to allow popups";
    throw new PopupBlocked("popup_blocked", `The browser blocked the popup. ${fix}.`);
  }
  const done = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, done.signal]) : done.signal;
  const list = () => api.list({ signal }).all();
  try {
    const next = `/connect?${new URLSearchParams({ popup: window.location.origin, ...(server && { server }) })}`;
    const [before, link] = await Promise.all([list(), loginLink ? loginLink(next) : url + next]);
    // The blank popup has this page's origin, in which a `javascript:` URL would run.
    if (!/^https?:\/\//i.test(link)) throw new TypeError("`loginLink` must give the `url` of a login link.");
    if (!popup.closed) popup.location.replace(link);
    return await Promise.race([message(popup, new URL(url).origin, signal), poll(popup, list, before, server, signal)]);
  } finally {
    done.abort();
    if (!popup.closed) popup.close();
  }
}

function message(popup: Window, origin: string, signal: AbortSignal): Promise<ConnectResult> {
  return new Promise((resolve) => {
    function receive({ source, origin: from, data }: MessageEvent) {
      if (source !== popup || from !== origin || data?.type !== "deputize:connect") return;
      resolve({ status: data.status, connections: data.connections });
    }
    window.addEventListener("message", receive, { signal });
  });
}

/**
 * A page with a Cross-Origin-Opener-Policy, the provider's or the host's, cuts the popup off: it reads as closed, and
 * can send no message. So a closed popup counts only once the person is back on this page, and the API says the rest.
 */
async function poll(
  popup: Window,
  list: () => Promise<Connection[]>,
  before: Connection[],
  server: string | undefined,
  signal: AbortSignal,
): Promise<ConnectResult> {
  while (!popup.closed) await sleep(WATCH_SECONDS, signal);
  const earlier = new Map(before.map((each) => [each.id, each]));
  const isReady = (each?: Connection) =>
    each?.status === "connected" && !each.wanted_scopes && (!server || each.server === server);
  const isNewlyReady = (each: Connection) => isReady(each) && !isReady(earlier.get(each.id));
  const isInConsent = ({ id, authorize_url }: Connection) =>
    authorize_url !== null && authorize_url !== earlier.get(id)?.authorize_url;

  for (let [polled, focused] = [0, 0]; ; polled += POLL_SECONDS) {
    const now = await list();
    const connections = now.map(({ id, name, server, status }) => ({ id, name, server, status }));
    if (now.some(server ? isReady : isNewlyReady)) return { status: "connected", connections };
    const grace = now.some(isInConsent) ? CONSENT_GRACE_SECONDS : POLL_SECONDS;
    if (focused >= grace || polled >= LONGEST_POLLING_SECONDS) return { status: "closed", connections };
    await sleep(POLL_SECONDS, signal);
    focused = document.hasFocus() ? focused + POLL_SECONDS : 0;
  }
}
