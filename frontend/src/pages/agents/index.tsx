import { useSubpath } from "@/lib/location";
import { Page } from "@/ui/page";
import { Tabs } from "@/ui/tabs";
import { AgentPage, NewAgentPage } from "./agent";
import { Memories } from "./memories";
import { SavedAgents } from "./saved";
import { Schedules } from "./schedules";
import { Skills } from "./skills";

const PARTS = [
  { path: undefined, label: "Saved", Part: SavedAgents },
  { path: "schedules", label: "Schedules", Part: Schedules },
  { path: "skills", label: "Skills", Part: Skills },
  { path: "memory", label: "Memory", Part: Memories },
];

export default function Agents() {
  const [current] = useSubpath();
  const Part = PARTS.find(({ path }) => path === current)?.Part;
  if (!Part) return current && current !== "new" ? <AgentPage key={current} id={current} /> : <NewAgentPage />;
  const tabs = PARTS.map(({ path, label }) => ({
    to: path ? `/agents/${path}` : "/agents",
    label,
    isCurrent: path === current,
  }));
  return (
    <Page title="Agents">
      <Tabs label="Agents" tabs={tabs} />
      <Part />
    </Page>
  );
}
