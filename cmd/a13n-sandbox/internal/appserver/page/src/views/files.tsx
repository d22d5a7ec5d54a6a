import { useRef, useState } from "preact/hooks";
import { ask, Failure, targetOf, upload } from "../api";
import { act, refresh, useAction, useCall } from "../calls";
import { Button, Empty, Pending } from "../parts/basics";
import { Code } from "../parts/code";
import { Confirm } from "../parts/dialog";
import { Icon } from "../parts/icon";
import { toast } from "../parts/toasts";
import { Windowed } from "../parts/windowed";
import { addressOf, Link, useAddress } from "../router";
import type { Entry, Place, Sandbox } from "../types";
import { clock, count, size, visible } from "../words";

const icons = { directory: "folder", symlink: "link", file: "file", other: "file" } as const;

export function Files({ box }: { box: Sandbox }) {
  const path = useAddress().searchParams.get("path") ?? "/workspace";
  return <Browser key={path} box={box} path={path} />;
}

function Browser({ box, path }: { box: Sandbox; path: string }) {
  const { data, failure } = useCall("browse", { ...targetOf(box), path }, { every: 3000 });
  const place = failure ? undefined : data;
  const names = (place?.name ?? path).split("/").filter(Boolean);
  const addressAt = (...parts: string[]) => addressOf(box.name, "files", { path: `/${parts.join("/")}` });
  return (
    <div class="panel">
      <div class="toolbar">
        <nav class="crumbs" aria-label="Path">
          {["root", ...names].map((name, i) => <Link key={i} to={addressAt(...names.slice(0, i))} isCurrent={i === names.length}>{visible(name)}</Link>)}
        </nav>
        {place?.kind === "directory" && <Upload box={box} directory={place.name} />}
        {place?.kind === "file" && <Download box={box} file={place} />}
      </div>
      {!place && <Pending failure={failure} />}
      {place?.kind === "directory" && <Entries place={place} addressOf={({ name }) => addressAt(...names, name)} />}
      {place?.kind === "file" && (
        <Code key={place.modified} kind="file" path={path} load={(window, signal) => ask("read", { ...targetOf(box), ...window, path }, signal)} ifEmpty="This file is empty." />
      )}
      {place?.kind === "other" && <Empty icon="file" title="This is neither a file nor a folder" />}
    </div>
  );
}

function Entries({ place: { entries, isPartial }, addressOf: addressFor }: { place: Place; addressOf: (entry: Entry) => string }) {
  const row = (entry?: Entry) =>
    entry && (
      <Link to={addressFor(entry)} class={`entry ${entry.kind}`}>
        <Icon name={icons[entry.kind]} />
        <span class="name">{visible(entry.name)}</span>
        <span class="figure">{entry.kind === "file" && size(entry.size)}</span>
        <span class="figure">{clock(entry.modified)}</span>
      </Link>
    );
  return (
    <>
      {entries.length > 0 ? <Windowed label="Entries" class="entries" count={entries.length} row={(i) => row(entries[i])} /> : <Empty icon="folder" title="This folder is empty" />}
      {isPartial && <p class="padded muted">It has more, which only the terminal can list.</p>}
    </>
  );
}

function Download({ box, file }: { box: Sandbox; file: Entry }) {
  const { run, isBusy } = useAction();
  const save = async () => {
    const link = document.createElement("a");
    link.href = await act("download", { ...targetOf(box), path: file.name });
    link.download = "";
    link.click();
  };
  return <Button icon="download" isBusy={isBusy} onClick={() => run(save)}>Download {size(file.size)}</Button>;
}

function Upload({ box, directory }: { box: Sandbox; directory: string }) {
  const picker = useRef<HTMLInputElement>(null);
  const { run, isBusy } = useAction();
  const [existing, setExisting] = useState<File[]>([]);
  const send = async (files: File[], replace: boolean) => {
    const refused = [];
    for (const file of files) {
      try {
        await upload(box, `${directory}/${file.name}`, file, replace);
      } catch (thrown) {
        if (replace || !(thrown instanceof Failure) || thrown.kind !== "conflict") throw thrown;
        refused.push(file);
      }
    }
    if (refused.length < files.length) toast(`Uploaded ${count(files.length - refused.length, "file")}`);
    setExisting(refused);
    refresh();
  };
  const picked = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    const files = [...(input.files ?? [])];
    input.value = "";
    run(() => send(files, false));
  };
  return (
    <>
      <input ref={picker} type="file" multiple hidden onChange={picked} />
      <Button icon="upload" isBusy={isBusy} onClick={() => picker.current?.click()}>Upload</Button>
      {existing.length > 0 && (
        <Confirm title={`Replace ${count(existing.length, "file")}?`} verb="Replace" isDangerous onConfirm={() => send(existing, true)} onClose={() => setExisting([])}>
          <p>The sandbox has {existing.map(({ name }) => visible(name)).join(", ")} already.</p>
        </Confirm>
      )}
    </>
  );
}
