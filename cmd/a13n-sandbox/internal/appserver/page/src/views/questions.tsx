import { useEffect, useState } from "preact/hooks";
import { type Params, targetOf } from "../api";
import { act, useAction } from "../calls";
import { Button, Notice, useNow } from "../parts/basics";
import { addressOf, Link } from "../router";
import type { Question, Sandbox } from "../types";
import { visible } from "../words";

/** A sandbox chooses when a question appears, so a click that was meant for something else must not answer it. */
const readingMs = 700;

export function Questions({ box, showsAll }: { box: Sandbox; showsAll: boolean }) {
  const shown = showsAll ? box.questions : box.questions.slice(0, 1);
  const more = box.questions.length - shown.length;
  return (
    <section class="questions" aria-label="Waiting for you" aria-live="polite">
      {shown.map((question, i) => <Waiting key={`${i} ${question.id}`} box={box} question={question} />)}
      {more > 0 && <Link to={addressOf(box.name, "network")}>{more} more {more === 1 ? "waits" : "wait"}</Link>}
    </section>
  );
}

function Waiting({ box, question: { id, host, port, reason, method = "", params, deadline } }: { box: Sandbox; question: Question }) {
  const { run, isBusy } = useAction();
  const [isNew, setNew] = useState(true);
  useEffect(() => {
    const timer = setTimeout(setNew, readingMs, false);
    return () => clearTimeout(timer);
  }, []);
  const seconds = Math.max(0, Math.round((Date.parse(deadline) - useNow(1000)) / 1000));
  const button = (label: string, answer: Params<"answer">["answer"], kind?: "primary") => (
    <Button kind={kind} disabled={isNew || isBusy} onClick={() => run(() => act("answer", { ...targetOf(box), question: id, answer }))}>{label}</Button>
  );
  const answers = (
    <div class="actions">
      {button("Deny", "no")}
      {host && button("Always allow", "always")}
      {button("Allow once", "once", "primary")}
    </div>
  );
  return (
    <Notice tone="warning" action={answers}>
      <p>
        {host ? "A connection to" : "A call of"} <strong class="mono">{visible(host ?? method)}</strong>
        {port && `, port ${port},`} waits for you. {host && "An answer covers every port. "}<span aria-hidden="true">{seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`} left.</span>
      </p>
      {reason && <p>The agent says: {visible(reason)}</p>}
      {params && <p class="mono">{visible(params)}</p>}
    </Notice>
  );
}
