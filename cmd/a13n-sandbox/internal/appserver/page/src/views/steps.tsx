import { useEffect, useState } from "preact/hooks";
import { ask, Failure, targetOf } from "../api";
import { act, refresh, useAction, useCall, usePaged } from "../calls";
import { Button, Empty, Pending } from "../parts/basics";
import { ChangedFiles } from "../parts/changed";
import { Confirm } from "../parts/dialog";
import { toast } from "../parts/toasts";
import { Windowed } from "../parts/windowed";
import { addressOf, Link, useAddress } from "../router";
import type { Sandbox, Step } from "../types";
import { clock, count, sentence, visible, visibleLines } from "../words";

export function Steps({ box }: { box: Sandbox }) {
  // The step on show does not follow the sandbox: to compare one records what has changed, and would cut an agent's next step in two.
  const { data: latest, failure } = useCall("steps/record", box.whyNoSteps ? undefined : targetOf(box));
  useEffect(refresh, [latest]);
  const asked = Number.parseInt(useAddress().searchParams.get("step") ?? "");
  if (box.whyNoSteps) {
    return (
      <div class="panel">
        <Empty icon="undo" title="No steps">
          <p>{sentence(box.whyNoSteps)} It has checkpoints instead.</p>
        </Empty>
      </div>
    );
  }
  if (latest === undefined) return <Pending failure={failure} />;
  const chosen = asked >= 0 ? asked : latest;
  return (
    <div class="panel steps">
      <Timeline box={box} chosen={chosen} />
      <Detail key={chosen} box={box} number={chosen} />
    </div>
  );
}

function numberOf({ first, number }: Step): string {
  return first < number ? `${first}–${number}` : String(number);
}

function Timeline({ box, chosen }: { box: Sandbox; chosen: number }) {
  const { total, failure, at, show } = usePaged<Step>((window, signal) => ask("steps", { ...targetOf(box), ...window }, signal), String(box.step));
  if (total === undefined) return <Pending failure={failure} />;
  const row = (step?: Step) => {
    if (!step) return null;
    const files = step.created + step.modified + step.removed;
    const about = [clock(step.time), step.number > 0 && count(files, "file"), step.checkpoints && `checkpoint ${step.checkpoints.join(", ")}`];
    return (
      <Link to={addressOf(box.name, "steps", { step: String(step.number) })} class={`step ${step.undone ? "undone" : ""}`} isCurrent={step.number === chosen} replace>
        <span class={`dot ${step.number === box.step ? "here" : ""}`}>{step.number}</span>
        <span class="who">
          <strong class="mono">{visible(step.label.replace(/\s+/g, " "))}</strong>
          <span>{about.filter(Boolean).join(" · ")}</span>
        </span>
        {step.undone ? <span class="badge">Undone</span> : step.number === box.step ? <span class="badge blue">Now</span> : step.denied && <span class="badge red">Denied</span>}
      </Link>
    );
  };
  return <Windowed label="Steps" class="timeline" count={total} start={total - 1 - chosen} onShow={show} row={(i) => row(at(i))} />;
}

function Detail({ box, number }: { box: Sandbox; number: number }) {
  const { data: step, failure } = useCall("step", { ...targetOf(box), number }, { version: box.step });
  const undoing = useUndo(box);
  if (!step) return <Pending failure={failure} />;
  const isCurrent = step.number === box.step;
  const to = isCurrent ? step.parent : step.number;
  return (
    <section class="pane" aria-label={`Step ${numberOf(step)}`}>
      <div class="step-head stack">
        <div class="heading">
          <h2>Step {numberOf(step)} <span class="muted">{clock(step.time)}</span></h2>
          {to !== undefined && (
            <Button icon="undo" isBusy={undoing.isBusy} onClick={() => undoing.to(to)}>
              {isCurrent ? "Undo this step" : step.undone ? "Redo to here" : "Undo to here"}
            </Button>
          )}
        </div>
        <pre class="command" tabIndex={0}>{visibleLines(step.label)}</pre>
        {(step.reached ?? step.denied) && (
          <p class="badges">
            {step.reached?.map((host) => <span key={host} class="badge">Reached {visible(host)}</span>)}
            {step.denied?.map((host) => <span key={host} class="badge red">Denied {visible(host)}</span>)}
          </p>
        )}
      </div>
      {step.number === 0 ? <p class="pending">The sandbox as it was made.</p> : <StepChanges box={box} step={step} />}
      {undoing.dialog}
    </section>
  );
}

function StepChanges({ box, step }: { box: Sandbox; step: Step }) {
  const { data, failure } = useCall("changes", box.project ? { ...targetOf(box), step: step.number } : undefined);
  const shown = useAddress().searchParams.get("file");
  if (box.project && !data) return <Pending failure={failure} />;
  if (data?.files.length) {
    return <ChangedFiles box={box} of={{ step: step.number }} files={data.files} shown={shown} addressOf={({ path }) => addressOf(box.name, "steps", { step: String(step.number), file: path })} />;
  }
  const more = step.created + step.modified + step.removed - step.sample.length;
  return (
    <div class="padded stack sample" tabIndex={0}>
      <p class="muted">It changed none of the project’s files{step.sample.length > 0 ? ", but these:" : "."}</p>
      {step.sample.map(({ path, kind }) => <p key={path}><span class="badge">{kind}</span> <span class="mono">{visible(path)}</span></p>)}
      {more > 0 && <p class="muted">and {more.toLocaleString("en")} more</p>}
    </div>
  );
}

/** Moves to a step, or with none takes back a rollback. Its dialog asks before it ends processes that stand in the way. */
export function useUndo(box: Sandbox, onDone?: () => void) {
  const { run, isBusy } = useAction();
  const [refusal, setRefusal] = useState<{ to?: number; why: string }>();
  const move = async (to: number | undefined, kill: boolean) => {
    const moved = await act("undo", { ...targetOf(box), to, kill });
    toast(moved.ofRollback ? "Took back the rollback" : `Restored ${count(moved.restored, "file")}. The sandbox is at step ${moved.to}`);
    if (moved.tooLarge.length > 0) toast(`These were too large for the history, and stay as they are: ${moved.tooLarge.map(visible).join(", ")}`, "warning");
    onDone?.();
  };
  return {
    isBusy,
    to: (to: number | undefined) =>
      run(() =>
        move(to, false).catch((thrown: unknown) => {
          if (!(thrown instanceof Failure) || thrown.kind !== "busy") throw thrown;
          setRefusal({ to, why: thrown.message });
        }),
      ),
    dialog: refusal && (
      <Confirm title="End these processes?" verb="End them and undo" isDangerous onConfirm={() => move(refusal.to, true)} onClose={() => setRefusal(undefined)}>
        <p class="lines">{sentence(refusal.why)}</p>
      </Confirm>
    ),
  };
}
