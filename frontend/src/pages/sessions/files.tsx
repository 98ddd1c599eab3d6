import { useQuery } from "@tanstack/react-query";
import { ChevronLeft, FileText, FolderOpen, Upload } from "lucide-react";
import { useRef, useState } from "react";
import { useChange } from "@/api/change";
import { refresh, type Schemas, send } from "@/api/client";
import { usePaged } from "@/api/paged";
import { bytes } from "@/lib/format";
import { basePath } from "@/lib/location";
import { Button } from "@/ui/button";
import { Code } from "@/ui/code";
import { Dialog } from "@/ui/dialog";
import { DownloadButton } from "@/ui/download";
import { Markdown } from "@/ui/markdown";
import { Notice } from "@/ui/notice";
import { Empty, Failed, Loaded, Loading } from "@/ui/states";
import { Time } from "@/ui/time";

type Stored = Schemas["FilePublic"];

const LONGEST_MARKDOWN = 100_000;

const pathOf = (sessionId: string, path: string) =>
  `/v1/sessions/${sessionId}/files/${path.split("/").map(encodeURIComponent).join("/")}`;
const urlOf = (sessionId: string, path: string) => basePath + pathOf(sessionId, path);

type Props = { sessionId: string; mayUpload: boolean; onClose: () => void };

export function FilesDialog({ sessionId, mayUpload, onClose }: Props) {
  const list = usePaged("/v1/sessions/{id}/files", { path: { id: sessionId } });
  const [openPath, setOpenPath] = useState<string>();
  const open = list.rows.find(({ path }) => path === openPath);
  const picker = useRef<HTMLInputElement>(null);
  const upload = useChange({
    async mutationFn(files: File[]) {
      const headers = { "Content-Type": "application/octet-stream" };
      for (const file of files)
        await send(new Request(urlOf(sessionId, file.name), { method: "PUT", body: file, headers }));
    },
    onSettled: () => refresh("/v1/sessions"),
  });

  if (open) {
    return (
      <Dialog wide title={open.path} onClose={onClose}>
        <div className="flex justify-between gap-2">
          <Button icon={ChevronLeft} onClick={() => setOpenPath(undefined)}>
            All files
          </Button>
          <DownloadButton file={{ path: pathOf(sessionId, open.path), name: open.path.replace(/.*\//, "") }}>
            Download
          </DownloadButton>
        </div>
        <Preview file={open} />
      </Dialog>
    );
  }
  return (
    <Dialog
      wide
      title="Files"
      description="The workspace that the agent reads and writes in this session."
      onClose={onClose}
    >
      {list.isPending && <Loading rows={2} />}
      <Failed error={list.error} retry={list.retry} />
      {list.rows.length === 0 && !list.isPending && !list.error && (
        <Empty icon={FolderOpen} title="No files yet">
          {mayUpload
            ? "Upload one for the agent to read, or ask it to write one."
            : "The files that its user uploads, or the agent writes, appear here."}
        </Empty>
      )}
      <ul className="card divide-y text-[13px] empty:hidden">
        {list.rows.map(({ path, size, updated_at }) => (
          <li key={path} className="relative flex h-10 items-center gap-3 px-3 hover:bg-canvas">
            <FileText aria-hidden className="size-4 shrink-0 text-muted" />
            <button type="button" className="row-link flex-1 truncate text-left" onClick={() => setOpenPath(path)}>
              {path}
            </button>
            <span className="whitespace-nowrap text-muted text-xs">
              {bytes(size)} · <Time at={updated_at} />
            </span>
          </li>
        ))}
      </ul>
      <div className="flex justify-end gap-2">
        {list.hasMore && <Button onClick={list.more}>Show more</Button>}
        {mayUpload && (
          <Button icon={Upload} busy={upload.isPending} onClick={() => picker.current?.click()}>
            Upload
          </Button>
        )}
        <input
          ref={picker}
          hidden
          multiple
          type="file"
          onChange={({ target }) => {
            upload.mutate([...(target.files ?? [])]);
            target.value = "";
          }}
        />
      </div>
    </Dialog>
  );
}

function Preview({ file }: { file: Stored }) {
  const url = urlOf(file.session_id, file.path);
  const isPicture = /\.(png|jpe?g|gif|webp)$/i.test(file.path);
  const query = useQuery({
    queryKey: ["file", file.sha256],
    queryFn: async () => (await send(new Request(url))).text(),
    enabled: !isPicture,
    staleTime: Number.POSITIVE_INFINITY,
  });
  if (isPicture) return <img src={url} alt={file.path} className="rounded-md border" />;
  return (
    <Loaded query={query}>
      {(text) => {
        if (text.includes("\0")) return <Notice>This file is not text. Download it to open it.</Notice>;
        return file.path.endsWith(".md") && text.length < LONGEST_MARKDOWN ? (
          <Markdown text={text} />
        ) : (
          <Code text={text} />
        );
      }}
    </Loaded>
  );
}
