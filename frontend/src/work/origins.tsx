import { Link } from "@tanstack/react-router";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { unmask } from "@/lib/json";
import { Badge } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Notice, Prose } from "@/ui/notice";
import type { Approval } from "./decision";

type Origin = Schemas["AddressOrigin"];

const FIRST_SHOWN = 5;
const MARKS = {
  new: { rank: 0, tone: "bad", label: "Made up" },
  result: { rank: 1, tone: "warn", label: "From a result" },
  user: { rank: 2, tone: "good", label: "From a person" },
} as const;

/** The reason for an approval, and where each address in its call came from. A possible leak stands out. */
export function WhyItAsks({ approval }: { approval: Approval }) {
  const reason = <Prose text={approval.reason} />;
  return (
    <>
      <Origins origins={approval.origins} />
      {approval.new_hosts.length > 0 ? (
        <Notice tone="warn">{reason}</Notice>
      ) : (
        <p className="text-muted text-xs">{reason}</p>
      )}
    </>
  );
}

/** The least trusted come first. An address is never a link, since opening it would send the data. */
export function Origins({ origins }: { origins: Origin[] }) {
  const [isWhole, setWhole] = useState(false);
  if (origins.length === 0) return null;
  const sorted = origins.toSorted((one, other) => MARKS[one.origin].rank - MARKS[other.origin].rank);
  return (
    <ul aria-label="Where each address came from" className="grid grid-cols-1 gap-1.5 text-[13px]">
      {(isWhole ? sorted : sorted.slice(0, FIRST_SHOWN)).map(({ value, origin, call_id }) => (
        <li key={value} className="flex items-start gap-2">
          <Badge tone={MARKS[origin].tone}>{MARKS[origin].label}</Badge>
          <p className="wrap-anywhere min-w-0 leading-5">
            {unmask(value)} {call_id && <SourceCall id={call_id} />}
          </p>
        </li>
      ))}
      {!isWhole && sorted.length > FIRST_SHOWN && (
        <li>
          <Button size="sm" onClick={() => setWhole(true)}>
            Show all {sorted.length} addresses
          </Button>
        </li>
      )}
    </ul>
  );
}

/** Empty for an approver, who may not read a teammate's calls. */
function SourceCall({ id }: { id: string }) {
  const { data: call } = api.useQuery("get", "/v1/calls/{id}", { params: { path: { id } } }, { staleTime: 60_000 });
  const { inConsole } = useViewer();
  if (!call) return null;
  return (
    <span className="text-muted">
      · returned by{" "}
      {inConsole ? (
        <Link to={`/calls/${id}`} className="link underline">
          {unmask(call.tool)}
        </Link>
      ) : (
        unmask(call.tool)
      )}
    </span>
  );
}
