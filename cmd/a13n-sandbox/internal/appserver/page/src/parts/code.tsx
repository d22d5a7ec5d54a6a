import { useMemo } from "preact/hooks";
import type { Answer } from "../api";
import { usePaged } from "../calls";
import type { Part, Row, Window } from "../types";
import { Pending } from "./basics";
import { Coloured, languageOf } from "./syntax";
import { Windowed } from "./windowed";

const kinds = { "+": "added", "-": "removed", " ": "", "@": "hunk", "\\": "remark" };

interface Props {
  path: string;
  kind: "diff" | "file";
  /** The server keeps the rows of a look, so that all its windows are of one version. */
  load: (window: Window & { look: string }, signal: AbortSignal) => Promise<Answer<Part<Row>>>;
  ifEmpty: string;
}

/** The lines of a diff or a file. For other lines it needs another key. */
export function Code({ path, kind, load, ifEmpty }: Props) {
  const look = useMemo(() => crypto.randomUUID(), []);
  const { total, failure, at, show } = usePaged<Row>((window, signal) => load({ ...window, look }, signal));
  if (total === undefined) return <Pending failure={failure} />;
  if (total === 0) return <p class="pending">{ifEmpty}</p>;
  const language = languageOf(path);
  const line = (row?: Row) =>
    row && (
      <div class={`line ${kinds[row.sign]}`} style={{ "--digits": Math.max(4, String(total).length) }}>
        {kind === "diff" && <span class="number">{row.old}</span>}
        <span class="number">{row.new}</span>
        {kind === "diff" && <span class="sign">{"+-".includes(row.sign) && row.sign}</span>}
        <code>
          <Coloured text={row.text} language={"+- ".includes(row.sign) ? language : undefined} />
        </code>
      </div>
    );
  return <Windowed label={kind === "diff" ? "Diff" : "Contents"} class="code" count={total} onShow={show} row={(i) => line(at(i))} />;
}
