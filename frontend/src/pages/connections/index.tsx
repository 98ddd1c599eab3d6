import { Page } from "@/ui/page";

export default function Connections() {
  return <Page title="Connections" />;
}
