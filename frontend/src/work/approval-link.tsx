import { Link } from "@tanstack/react-router";
import type { ReactNode } from "react";
import { api } from "@/api/client";

/** A team admin reads their users' calls, but only the approvals that need a second person. */
export const useMayReadApproval = (id: string | null) =>
  api.useQuery("get", "/v1/approvals/{id}", { params: { path: { id: id ?? "" } } }, { enabled: id !== null }).isSuccess;

/** Renders nothing for a viewer who may not read the approval. */
export function ApprovalLink({ id, children }: { id: string | null; children: ReactNode }) {
  if (!useMayReadApproval(id)) return null;
  return (
    <Link to={`/approvals/details/${id}`} className="link">
      {children}
    </Link>
  );
}
