import type { ComponentChildren } from "preact";
import { ask, targetOf } from "../api";
import { Link } from "../router";
import type { Change, Target } from "../types";
import { shownPath } from "../words";
import { Notice } from "./basics";
import { Code } from "./code";
import { Windowed } from "./windowed";

export function pathsOf({ path, from }: Change): string[] {
  return from ? [path, from] : [path];
}

/** A file's status, name and size of change. Its folder is what is cut short. */
export function Changed({ file }: { file: Change }) {
  const path = shownPath(file.path);
  const slash = path.lastIndexOf("/") + 1;
  return (
    <>
      <abbr class={`status ${file.status}`} title={file.status}>
        {file.status.charAt(0).toUpperCase()}
      </abbr>
      <span class="path" title={path}>
        <span class="folder">{path.slice(0, slash)}</span>
        <span>{path.slice(slash)}</span>
      </span>
      {file.held && <span class="badge amber">Held back</span>}
      <span class="counts">
        {file.binary && "binary"}
        {file.added && <span class="added">+{file.added.toLocaleString("en")}</span>}
        {file.removed && <span class="removed">−{file.removed.toLocaleString("en")}</span>}
      </span>
    </>
  );
}

const modes: Record<string, string> = { "120000": "a link", "100755": "executable", "100644": "a plain file" };

interface Props {
  box: Target;
  /** The step that made the changes, or else that at which all were compared. */
  of: { step: number } | { reviewed: number };
  files: Change[];
  /** The path of the file to show. */
  shown: string | null;
  addressOf: (file: Change) => string;
  /** Comes before a file in the list. */
  lead?: (file: Change) => ComponentChildren;
}

/** Some changed files, and the diff of one. For other files it needs another key. */
export function ChangedFiles({ box, of, files, shown, addressOf, lead }: Props) {
  const index = Math.max(0, files.findIndex(({ path }) => path === shown));
  const file = files[index];
  if (!file) return null;
  const row = (each?: Change) =>
    each && (
      <div class="file-row">
        {lead?.(each)}
        <Link to={addressOf(each)} isCurrent={each === file} replace>
          <Changed file={each} />
        </Link>
      </div>
    );
  return (
    <div class="changed-files">
      <Windowed label="Changed files" class="file-list" count={files.length} start={index} row={(i) => row(files[i])} />
      <div class="pane">
        <h3 class="pane-title">
          <span class="mono">
            {file.from && `${shownPath(file.from)} → `}
            {shownPath(file.path)}
          </span>
          {file.mode && <span class="badge">Now {modes[file.mode]}</span>}
        </h3>
        {file.held && lead && (
          <Notice tone="warning">
            <strong>Held back:</strong> {file.held}. Read it before you choose it.
          </Notice>
        )}
        <Code
          key={file.path}
          kind="diff"
          path={file.path}
          load={(window, signal) => ask("diff", { ...targetOf(box), ...window, ...of, paths: pathsOf(file) }, signal)}
          ifEmpty={file.binary ? "This file is binary, or too large to compare by its lines." : "No line has changed."}
        />
      </div>
    </div>
  );
}
