import { Plus, Scale, SearchCheck } from "lucide-react";
import { client, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { setByOthers, useViewer } from "@/api/viewer";
import { plain } from "@/lib/errors";
import { unmask } from "@/lib/json";
import { useQueryString } from "@/lib/location";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Json } from "@/ui/code";
import { Dialog } from "@/ui/dialog";
import { Select } from "@/ui/field";
import { Table } from "@/ui/list";
import { Notice } from "@/ui/notice";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { menuColumn, Titled } from "./columns";
import { useDialogs } from "./dialogs";
import { ExplainDialog } from "./explain";
import { RuleDialog } from "./rule-dialog";
import { qualifiers, type Rule, titleOf } from "./rule-terms";

const LEVELS = ["deployment", "team", "user", "agent"] as const;

export function Rules() {
  const viewer = useViewer();
  const { me, isAdmin, isAnyAdmin } = viewer;
  const [search, change] = useQueryString();
  const level = LEVELS.find((level) => level === search.level);
  const list = usePaged("/v1/policies", { query: { level } });
  const dialogs = useDialogs("/v1/policies");

  function warn({ id, warnings }: Schemas["RuleCreated"]) {
    if (warnings.length === 0) return;
    if (warnings.some(({ code }) => code === "duplicate")) {
      return dialogs.confirm({
        title: "This rule was already saved",
        description: "There are now two, and deleting one later would leave the other in force.",
        action: "Delete the copy",
        run: () => client.DELETE("/v1/policies/{id}", { params: { path: { id } } }),
      });
    }
    dialogs.open((onClose) => (
      <Dialog title="The rule is saved, but check it" description="It may not do what you meant." onClose={onClose}>
        {warnings.map(({ detail }) => (
          <Notice key={detail} tone="warn">
            {plain(detail)}
          </Notice>
        ))}
        <Button className="justify-self-end" onClick={onClose}>
          Done
        </Button>
      </Dialog>
    ));
  }
  const show = (rule: Rule) =>
    dialogs.open((onClose) => (
      <Dialog title={titleOf(rule)} onClose={onClose}>
        <Json value={Object.fromEntries(Object.entries(rule).filter(([, value]) => value !== null))} />
      </Dialog>
    ));
  const remove = ({ id, effect, tool, host }: Rule) =>
    dialogs.confirm({
      title: "Delete this rule?",
      description: host
        ? `A call that could carry data to ${unmask(host)} will ask again.`
        : `The “${effect}” for ${tool} ends at once. Other rules, or the default, then decide.`,
      action: "Delete",
      run: () => client.DELETE("/v1/policies/{id}", { params: { path: { id } } }),
    });
  // An edit saves a new rule in the viewer's name, so it is offered only where that binds the same people.
  const mayEdit = ({ remember, user, level, set_by }: Rule) =>
    !remember && (user ? user === me.user : level !== "agent" && set_by === (isAdmin ? "operator" : "team"));
  const edit = (rule: Rule) => dialogs.open((onClose) => <RuleDialog saved={rule} onMade={warn} onClose={onClose} />);
  const add = (
    <Button
      variant="primary"
      icon={Plus}
      onClick={() => dialogs.open((onClose) => <RuleDialog onMade={warn} onClose={onClose} />)}
    >
      New rule
    </Button>
  );

  return (
    <Section
      title="Rules"
      description={
        isAnyAdmin
          ? "They decide whether a call runs, asks or is denied. The strictest level wins."
          : "They decide whether a call runs, asks or is denied. An admin's rules bind you too."
      }
      actions={
        <>
          {isAnyAdmin && (
            <Select aria-label="Level" value={level ?? ""} onChange={(event) => change({ level: event.target.value })}>
              <option value="">All levels</option>
              {LEVELS.map((level) => (
                <option key={level} value={level}>
                  Only {level}
                </option>
              ))}
            </Select>
          )}
          <Button icon={SearchCheck} onClick={() => dialogs.open((onClose) => <ExplainDialog onClose={onClose} />)}>
            Explain a call
          </Button>
          {list.rows.length > 0 && add}
        </>
      }
    >
      <Table
        list={list}
        label="Rules"
        empty={
          <Empty
            icon={Scale}
            title={level ? `No ${level} rules` : isAnyAdmin ? "No rules yet" : "You have no rules of your own"}
            action={add}
          >
            {isAnyAdmin
              ? "By default, a read-only tool runs and every other tool asks. Add a rule to change that."
              : "An admin's rules are not listed here, and Explain a call shows those that bind a tool. Where none does, a read-only tool runs and every other asks."}
          </Empty>
        }
        columns={[
          { header: "Tool", cell: (rule) => <Titled title={titleOf(rule)}>{qualifiers(rule)}</Titled> },
          {
            header: "Effect",
            width: "w-24",
            cell: ({ effect, host }) => <Status status={effect} label={host ? "Trusted" : undefined} />,
          },
          {
            header: "Binds",
            width: "w-56",
            optional: true,
            cell: (rule) => (
              <>
                <Bound rule={rule} />
                <p className="truncate text-muted text-xs first-letter:uppercase">{setByOthers(rule, viewer)}</p>
              </>
            ),
          },
          { header: "Added", width: "w-28", optional: true, cell: (rule) => <Time at={rule.created_at} /> },
          menuColumn<Rule>(titleOf, (rule) => [
            { label: "Show in full", onSelect: () => show(rule) },
            !rule.host && {
              label: "Explain a call under it",
              onSelect: () => dialogs.open((onClose) => <ExplainDialog rule={rule} onClose={onClose} />),
            },
            mayEdit(rule) && { label: "Edit", onSelect: () => edit(rule) },
            (isAdmin || rule.set_by !== "operator") && {
              label: "Delete",
              danger: true,
              onSelect: () => remove(rule),
            },
          ]),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

/** Whom a rule binds. */
function Bound({ rule: { level, user, team, agent } }: { rule: Rule }) {
  const isOwn = useViewer().me.user === user;
  return (
    <>
      {user ? isOwn ? "You" : <Person user={user} /> : team ? `Team ${team}` : "Everyone"}
      {level === "agent" && `, in ${agent}`}
    </>
  );
}
