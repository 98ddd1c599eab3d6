import { Download } from "lucide-react";
import type { ComponentProps } from "react";
import { type Downloadable, useDownload } from "@/api/download";
import { Button } from "./button";

export function DownloadButton({ file, ...rest }: { file: Downloadable } & ComponentProps<typeof Button>) {
  const save = useDownload();
  return <Button icon={Download} busy={save.isPending} onClick={() => save.mutate(file)} {...rest} />;
}
