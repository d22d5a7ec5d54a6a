import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { targetOf } from "../api";
import { act, useAction, useCall } from "../calls";
import { Button, Card, Facts, Field, Form, Input, Notice, Pending } from "../parts/basics";
import { Confirm } from "../parts/dialog";
import { toast } from "../parts/toasts";
import { addressOf, navigate } from "../router";
import type { Checkpoint, Sandbox } from "../types";
import { clock, sentence, visible } from "../words";
import { Ports } from "./network";
import { useUndo } from "./steps";

export function Overview({ box }: { box: Sandbox }) {
  const isUsable = box.facts.length > 0;
  return (
    <div class="cards" role="group" aria-label="Overview" tabIndex={0}>
      {isUsable && (
        <div class="stack">
          <Card title="What it exposes">
            {box.homeWarning && <Notice tone="error">{box.homeWarning}</Notice>}
            <Facts facts={box.facts} />
          </Card>
          {box.ports.length > 0 && <Ports box={box} />}
        </div>
      )}
      <div class="stack">
        {(isUsable || box.state === "removed") && <Checkpoints box={box} />}
        <Life box={box} isUsable={isUsable} />
      </div>
    </div>
  );
}

export function StartButton({ box }: { box: Sandbox }) {
  const { run, isBusy } = useAction();
  return <Button kind="primary" isBusy={isBusy} onClick={() => run(() => act("start", targetOf(box)))}>Start</Button>;
}

/** Says what a checkpoint or a fork has. */
function saved(box: Sandbox): string {
  return box.savesOnlyWorkspace ? "only the files in /workspace" : "all of the sandbox’s files";
}

function Item({ title, text, children }: { title: string; text: string; children: ComponentChildren }) {
  return (
    <div class="item">
      <div>
        <strong>{title}</strong>
        <p>{text}</p>
      </div>
      {children}
    </div>
  );
}

function Checkpoints({ box }: { box: Sandbox }) {
  const { data, failure } = useCall("checkpoints", targetOf(box), { every: 5000 });
  const [tag, setTag] = useState("");
  const [chosen, choose] = useState<Checkpoint>();
  const [isRolledBack, setRolledBack] = useState(false);
  const { run, isBusy } = useAction();
  const undoing = useUndo(box, () => setRolledBack(false));
  const save = async () => {
    toast(`Saved the checkpoint ${await act("checkpoint", { ...targetOf(box), tag })}`);
    setTag("");
  };
  const rollBack = async (to: Checkpoint) => {
    await act("rollback", { ...targetOf(box), tag: to.tag });
    setRolledBack(true);
  };
  return (
    <Card title="Checkpoints">
      <Form class="inline" onSubmit={() => run(save)}>
        <Input aria-label="The checkpoint’s tag" placeholder="A tag, or else the next number" value={tag} onChange={setTag} />
        <Button isBusy={isBusy}>Save checkpoint</Button>
      </Form>
      {isRolledBack && <Notice action={<Button icon="undo" isBusy={undoing.isBusy} onClick={() => undoing.to(undefined)}>Undo</Button>}>The sandbox was rolled back.</Notice>}
      {!data && <Pending failure={failure} />}
      {data?.lost && <Notice tone="warning">{sentence(data.lost)}</Notice>}
      {data?.checkpoints.length === 0 && <p class="muted">A checkpoint saves {saved(box)}, to come back to. There is none yet.</p>}
      {data?.checkpoints.toReversed().map((checkpoint) => (
        <Item key={checkpoint.tag} title={visible(checkpoint.tag)} text={clock(checkpoint.created)}>
          <Button aria-label={`Roll back to ${checkpoint.tag}`} onClick={() => choose(checkpoint)}>Roll back</Button>
        </Item>
      ))}
      {chosen && (
        <Confirm title={`Roll back to ${visible(chosen.tag)}?`} verb="Roll back" isDangerous onConfirm={() => rollBack(chosen)} onClose={() => choose(undefined)}>
          <p>{chosen.warning}</p>
          {chosen.facts.length > 0 && <Facts facts={chosen.facts} />}
        </Confirm>
      )}
      {undoing.dialog}
    </Card>
  );
}

function Life({ box, isUsable }: { box: Sandbox; isUsable: boolean }) {
  const [asking, ask] = useState<"stop" | "fork" | "reset" | "delete">();
  const [twin, setTwin] = useState("");
  const [target, name, close] = [targetOf(box), visible(box.name), () => ask(undefined)];
  const fork = async () => {
    await act("fork", { ...target, as: twin, acceptsHome: box.homeWarning !== undefined });
    navigate(addressOf(twin));
  };
  const reset = async () => {
    await act("reset", target);
    toast(`Reset ${box.name}`);
  };
  const remove = async () => {
    await act("delete", target);
    toast(`Deleted ${box.name}`);
    navigate("/");
  };
  return (
    <Card title="Manage">
      {isUsable && (
        <>
          {box.state === "running" ? (
            <Item title="Stop" text="End its processes, and keep its files.">
              <Button onClick={() => ask("stop")}>Stop</Button>
            </Item>
          ) : (
            <Item title="Start" text="It has stopped, and its files are kept.">
              <StartButton box={box} />
            </Item>
          )}
          <Item title="Fork" text="Make a second sandbox from this one.">
            <Button onClick={() => ask("fork")}>Fork</Button>
          </Item>
          <Item title="Reset" text="Make it anew, and lose its files and steps.">
            <Button kind="wary" onClick={() => ask("reset")}>Reset</Button>
          </Item>
        </>
      )}
      <Item title="Delete" text="Remove it, with its files and checkpoints.">
        <Button kind="wary" onClick={() => ask("delete")}>Delete</Button>
      </Item>
      {asking === "stop" && (
        <Confirm title={`Stop ${name}?`} verb="Stop" isDangerous onConfirm={() => act("stop", target)} onClose={close}>
          <p>Every process in it ends{box.program && `, ${visible(box.program)} included`}. Its files stay.</p>
        </Confirm>
      )}
      {asking === "fork" && (
        <Confirm title={`Fork ${name}`} verb="Fork" onConfirm={fork} onClose={close}>
          <p>The fork gets {saved(box)} and its settings, and neither its processes nor its ports. Nothing is lost.</p>
          <Field label="The fork’s name">
            <Input required autofocus value={twin} onChange={setTwin} />
          </Field>
          {box.homeWarning && <Notice tone="error">The fork has your home directory too. {box.homeWarning}</Notice>}
        </Confirm>
      )}
      {asking === "reset" && (
        <Confirm title={`Reset ${name}?`} verb="Reset" isDangerous onConfirm={reset} onClose={close}>
          <p>{box.resetWarning}</p>
          {box.project && <p>It gets a new copy of <code>{visible(box.project)}</code>. Changes that you have not applied are lost.</p>}
        </Confirm>
      )}
      {asking === "delete" && (
        <Confirm title={`Delete ${name}?`} verb="Delete" isDangerous onConfirm={remove} onClose={close}>
          <p>{box.deleteWarning}</p>
          {box.project && <p>Changes that you have not applied are lost. Your own project stays as it is.</p>}
        </Confirm>
      )}
    </Card>
  );
}
