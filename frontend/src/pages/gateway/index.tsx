import { Page } from "@/ui/page";

export default function Gateway() {
  return <Page title="Gateway" />;
}
