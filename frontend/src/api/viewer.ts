import { createContext, useContext } from "react";
import type { Schemas } from "./client";

export type Viewer = { me: Schemas["Me"]; info: Schemas["Info"]; isAdmin: boolean; isAuditor: boolean };

export const ViewerContext = createContext<Viewer | null>(null);

/** Who is signed in, and to what. For pages inside the shell. */
export function useViewer(): Viewer {
  const viewer = useContext(ViewerContext);
  if (!viewer) throw new Error("useViewer needs the shell around it.");
  return viewer;
}
