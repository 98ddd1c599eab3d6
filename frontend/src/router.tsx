import { createRootRoute, createRoute, createRouter, lazyRouteComponent } from "@tanstack/react-router";
import type { ReactNode } from "react";
import { basePath } from "@/lib/location";
import { Crashed, NotFound } from "@/shell/fallbacks";

type Load = () => Promise<{ default: () => ReactNode }>;

const root = createRootRoute();
const layout = (id: string, load: Load) =>
  createRoute({ getParentRoute: () => root, id, component: lazyRouteComponent(load) });
const signedIn = layout("signed-in", () => import("@/shell/shell"));
const hosted = layout("hosted", () => import("@/hosted/layout"));

const open = (path: string, load: Load) =>
  createRoute({ getParentRoute: () => root, path, component: lazyRouteComponent(load) });
const page = (path: string, load: Load) =>
  createRoute({ getParentRoute: () => signedIn, path, component: lazyRouteComponent(load) });
const userPage = (path: string, load: Load) =>
  createRoute({ getParentRoute: () => hosted, path, component: lazyRouteComponent(load) });

// A new first segment must also be named in app/api/console.py.
const routeTree = root.addChildren([
  open("/sign-in", () => import("@/pages/sign-in")),
  open("/invitations/$", () => import("@/pages/sign-in/invitation")),
  hosted.addChildren([
    userPage("/connect", () => import("@/hosted/connect")),
    userPage("/approvals/apr_{$id}", () => import("@/hosted/approval")),
    userPage("/questions/$id", () => import("@/hosted/question")),
  ]),
  signedIn.addChildren([
    page("/", () => import("@/pages/home")),
    page("/connections/$", () => import("@/pages/connections")),
    page("/sessions/$", () => import("@/pages/sessions")),
    page("/runs/$", () => import("@/pages/sessions/runs")),
    page("/calls/$", () => import("@/pages/call")),
    page("/approvals/$", () => import("@/pages/approvals")),
    page("/agents/$", () => import("@/pages/agents")),
    page("/gateway/$", () => import("@/pages/gateway")),
    page("/usage/$", () => import("@/pages/usage")),
    page("/audit/$", () => import("@/pages/audit")),
    page("/settings/$", () => import("@/pages/settings")),
  ]),
]);

export const router = createRouter({
  routeTree,
  basepath: basePath || "/",
  defaultPreload: "intent",
  defaultNotFoundComponent: NotFound,
  defaultErrorComponent: Crashed,
  // The default reads values as JSON, which would turn the user "007" into a number.
  parseSearch: (query) => Object.fromEntries(new URLSearchParams(query)),
  stringifySearch: (values) => {
    const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
    return query && `?${query}`;
  },
});
