import { createContext, useContext } from "react";
import type { Schemas } from "./client";

export type Viewer = {
  me: Schemas["Me"];
  info: Schemas["Info"];
  /** False on the pages for the host's users, which never link into the console. */
  inConsole: boolean;
  /** One of the operator's admins, who manage every team. */
  isAdmin: boolean;
  isTeamAdmin: boolean;
  isAnyAdmin: boolean;
  isAuditor: boolean;
  /** A team admin reads, stops and deletes what is their users', and does nothing in their name. */
  mayActFor: (user: string | null) => boolean;
};

export function viewerOf(me: Schemas["Me"], info: Schemas["Info"], inConsole: boolean): Viewer {
  const isAdmin = me.role === "admin";
  const isTeamAdmin = me.role === "team_admin";
  return {
    me,
    info,
    inConsole,
    isAdmin,
    isTeamAdmin,
    isAnyAdmin: isAdmin || isTeamAdmin,
    isAuditor: me.role === "auditor",
    mayActFor: (user) => !isTeamAdmin || !user || user === me.user,
  };
}

export const ViewerContext = createContext<Viewer | null>(null);

/** Who is signed in, and to what. For pages inside `SignedIn`. */
export function useViewer(): Viewer {
  const viewer = useContext(ViewerContext);
  if (!viewer) throw new Error("useViewer needs SignedIn around it.");
  return viewer;
}

/** Tells the operator what a team's admins have set, and a team admin what the operator has. */
export function setByOthers({ set_by }: { set_by: string }, { isAdmin, isTeamAdmin }: Viewer): string | null {
  if (isTeamAdmin && set_by === "operator") return "set by the operator";
  return isAdmin && set_by === "team" ? "set by the team" : null;
}
