import { useEffect, useState } from "preact/hooks";
import { ask, Failure, targetOf } from "../api";
import { useCall } from "../calls";
import { Button, Card, Failed, Form, Input, Pending } from "../parts/basics";
import { Changed } from "../parts/changed";
import { Windowed } from "../parts/windowed";
import { addressOf, Link } from "../router";
import type { Assessment, Sandbox, Summary } from "../types";
import { visible } from "../words";

const shownFiles = 10;

export function Attempts({ box }: { box: Sandbox }) {
  const { data: attempts, failure } = useCall("attempts", targetOf(box));
  const [typed, setTyped] = useState("");
  const [trial, setTrial] = useState({ script: "" });
  const [results, setResults] = useState<(Assessment | Failure)[]>([]);
  // One after another, so that they neither share the machine nor take all of the browser's connections.
  useEffect(() => {
    const aborter = new AbortController();
    const assess = async () => {
      setResults([]);
      for (const attempt of attempts ?? []) {
        const result = await ask("assess", { ...targetOf(attempt), ...trial }, aborter.signal).then((answer) => answer.result, (thrown: unknown) => Failure.of(thrown));
        if (aborter.signal.aborted) return;
        setResults((earlier) => [...earlier, result]);
      }
    };
    void assess();
    return () => aborter.abort();
  }, [attempts, trial]);
  if (!attempts) return <Pending failure={failure} />;
  return (
    <>
      <Form class="inline trial" onSubmit={() => setTrial({ script: typed })}>
        <Input class="mono" aria-label="A command to run in each" placeholder="make test" value={typed} onChange={setTyped} />
        <Button kind="primary" isBusy={results.length < attempts.length}>Run in each</Button>
        <span class="muted">It runs in a fork, so what it writes is no part of the attempt.</span>
      </Form>
      <div class="attempts">
        {attempts.map((attempt, i) => <Attempt key={attempt.id} attempt={attempt} result={results[i]} />)}
      </div>
    </>
  );
}

function Attempt({ attempt: { name }, result }: { attempt: Summary; result?: Assessment | Failure }) {
  return (
    <Card title={visible(name)} action={<Link class="button" to={addressOf(name, "changes")}>Review</Link>}>
      {result instanceof Failure ? <Failed failure={result} /> : result ? <Result name={name} result={result} /> : <Pending />}
    </Card>
  );
}

function Result({ name, result: { changes, isUnfinished, ending, seconds, output } }: { name: string; result: Assessment }) {
  return (
    <>
      <p class="badges">
        {ending && <span class={`badge ${ending === "succeeded" ? "green" : "red"}`}>{ending}, in {seconds.toFixed(1)} s</span>}
        {isUnfinished && <span class="badge amber">Still runs</span>}
        <span class="muted">{changes.summary}</span>
      </p>
      <div>
        {changes.files.slice(0, shownFiles).map((file) => (
          <div key={file.path} class="file-row">
            <Link to={addressOf(name, "changes", { file: file.path })}><Changed file={file} /></Link>
          </div>
        ))}
      </div>
      {changes.files.length > shownFiles && <p class="muted">and {changes.files.length - shownFiles} more</p>}
      {output.length > 0 && <Windowed label={`Output of ${visible(name)}`} class="log" count={output.length} followsEnd row={(i) => output[i]} />}
    </>
  );
}
