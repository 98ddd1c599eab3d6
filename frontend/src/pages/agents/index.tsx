import { Page } from "@/ui/page";

export default function Agents() {
  return <Page title="Agents" />;
}
