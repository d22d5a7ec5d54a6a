import { useRef, useState } from "preact/hooks";
import { targetOf } from "../api";
import { act, useAction, useCall } from "../calls";
import { Button, Empty, Notice, Pending } from "../parts/basics";
import { ChangedFiles, pathsOf } from "../parts/changed";
import { Confirm } from "../parts/dialog";
import { toast } from "../parts/toasts";
import { addressOf, useAddress } from "../router";
import type { Applied, Change, Changes as ChangeList, Remark, Sandbox } from "../types";
import { count, sentence, shownPath, visible } from "../words";

export function Changes({ box }: { box: Sandbox }) {
  // What is being read changes only when the user says so.
  const [look, setLook] = useState({ number: 0, step: box.step });
  const { data, failure, isStale } = useCall("changes", box.project ? targetOf(box) : undefined, { version: look.number });
  const [outcome, setOutcome] = useState<Applied>();
  // What the user has left out stays so in the next comparison.
  const leftOut = useRef(new Set<string>()).current;
  const reload = (applied?: Applied) => {
    setOutcome(applied);
    setLook({ number: look.number + 1, step: box.step });
  };
  if (!box.project) {
    return (
      <div class="panel">
        <Empty icon="file" title="Nothing to compare with">
          <p>No project was copied into this sandbox. Its files can be downloaded.</p>
        </Empty>
      </div>
    );
  }
  if (!data || isStale) return <Pending failure={isStale ? undefined : failure} />;
  return (
    <>
      {box.step !== data.step && box.step !== look.step && <Notice action={<Button onClick={() => reload()}>Show the latest</Button>}>The sandbox has changed since this was compared.</Notice>}
      {outcome && <Outcome box={box} applied={outcome} onReverted={() => reload()} />}
      <Chooser box={box} changes={data} leftOut={leftOut} onDone={reload} />
    </>
  );
}

interface ChooserProps {
  box: Sandbox;
  changes: ChangeList;
  leftOut: Set<string>;
  onDone: (applied?: Applied) => void;
}

function Chooser({ box, changes: { files, step, summary, notes }, leftOut, onDone }: ChooserProps) {
  const usual = files.filter((file) => !file.held);
  const [chosen, setChosen] = useState(() => new Set(usual.filter(({ path }) => !leftOut.has(path))));
  const choose = (next: Change[]) => {
    const set = new Set(next);
    for (const file of usual) leftOut[set.has(file) ? "delete" : "add"](file.path);
    setChosen(set);
  };
  const [conflicts, setConflicts] = useState<Remark[]>();
  const [isAsking, setAsking] = useState(false);
  const shown = useAddress().searchParams.get("file");
  const { run, isBusy, failure } = useAction({ showsFailure: true });
  const held = [...chosen].filter((file) => file.held);
  const apply = async (markers: boolean) => {
    const applied = await act("apply", { ...targetOf(box), paths: [...chosen].flatMap(pathsOf), accepted: held.flatMap(pathsOf), reviewed: step, markers });
    if (applied.refused) setConflicts(applied.conflicts);
    else onDone(applied);
  };
  const checkbox = (file: Change) => {
    const toggle = () => choose(chosen.has(file) ? [...chosen].filter((other) => other !== file) : [...chosen, file]);
    return <input type="checkbox" aria-label={`Choose ${shownPath(file.path)}`} checked={chosen.has(file)} onChange={toggle} />;
  };
  const left = notes.map(sentence).join(" ");
  if (files.length === 0) {
    return (
      <div class="panel">
        <Empty icon="check" title="No changes">
          <p>The sandbox has nothing that your project lacks. {left}</p>
          <Button onClick={() => onDone()}>Compare again</Button>
        </Empty>
      </div>
    );
  }
  return (
    <>
      {failure && <Notice tone="error">{failure.kind === "lost" ? "Compare again to see whether that was applied." : "Nothing was applied."} {sentence(failure.message)}</Notice>}
      <div class="panel">
        <div class="toolbar">
          <input
            type="checkbox"
            aria-label="Choose all that are not held back"
            checked={chosen.size > 0}
            indeterminate={chosen.size > 0 && chosen.size < files.length}
            onChange={() => choose(chosen.size > 0 ? [] : usual)}
          />
          <p><strong>{summary}</strong> <span class="muted">{left}</span></p>
          <Button onClick={() => onDone()}>Compare again</Button>
          <Button kind="primary" isBusy={isBusy} disabled={chosen.size === 0} onClick={() => (held.length > 0 ? setAsking(true) : run(() => apply(false)))}>
            Apply {count(chosen.size, "file")}
          </Button>
        </div>
        <ChangedFiles box={box} of={{ reviewed: step }} files={files} shown={shown} lead={checkbox} addressOf={({ path }) => addressOf(box.name, "changes", { file: path })} />
      </div>
      {isAsking && (
        <Confirm title="Apply what is held back?" verb="Apply them too" isDangerous onConfirm={() => apply(false)} onClose={() => setAsking(false)}>
          <p>These can act outside the sandbox once they are in your project.</p>
          <Remarks remarks={held.map((file) => ({ path: file.path, why: file.held ?? "" }))} />
        </Confirm>
      )}
      {conflicts && (
        <Confirm title="Nothing was applied" verb="Apply with markers" isDangerous onConfirm={() => apply(true)} onClose={() => setConflicts(undefined)}>
          <p>These files conflict with what you have done in your project since it was copied:</p>
          <Remarks remarks={conflicts} />
          <p>You can leave them out, or apply all the same. Each text then gets both versions, between markers, for you to resolve.</p>
        </Confirm>
      )}
    </>
  );
}

function Remarks({ remarks }: { remarks: Remark[] }) {
  const shown = remarks.slice(0, 20);
  return (
    <ul class="remarks">
      {shown.map(({ path, why }) => <li key={path}><code>{shownPath(path)}</code>: {why}</li>)}
      {remarks.length > shown.length && <li>and {remarks.length - shown.length} more</li>}
    </ul>
  );
}

function Outcome({ box, applied: { written, conflicts, held, notes }, onReverted }: { box: Sandbox; applied: Applied; onReverted: () => void }) {
  const { run, isBusy } = useAction();
  const revert = async () => {
    toast(`Took back ${count(await act("revert", targetOf(box)), "file")}`);
    onReverted();
  };
  const remarks = [
    ...conflicts.map((c) => ({ ...c, why: `${c.why}, and ${c.marked ? "has markers for you to resolve" : "left as it was"}` })),
    ...held.map((h) => ({ ...h, why: `held back, since ${h.why}` })),
  ];
  return (
    <Notice tone={remarks.length > 0 ? "warning" : "info"} action={written > 0 && <Button icon="undo" isBusy={isBusy} onClick={() => run(revert)}>Take that back</Button>}>
      <p>Applied {count(written, "file")} to <code>{visible(box.project ?? "")}</code>. {notes.map(sentence).join(" ")}</p>
      {remarks.length > 0 && <Remarks remarks={remarks} />}
    </Notice>
  );
}
