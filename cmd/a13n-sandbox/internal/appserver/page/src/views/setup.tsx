import { useEffect, useState } from "preact/hooks";
import { ask, Failure } from "../api";
import { act, refresh, useAction } from "../calls";
import { Button, Notice, Pending } from "../parts/basics";
import { Icon } from "../parts/icon";
import { toast } from "../parts/toasts";
import { Windowed } from "../parts/windowed";
import { addressOf, navigate } from "../router";
import type { Form, Setup } from "../types";
import { sentence, size, visible } from "../words";

/** Follows a set-up until it ends. Its log has all the lines so far. */
function useSetup(id: string): { setup?: Setup; failure?: Failure } {
  const [state, setState] = useState<ReturnType<typeof useSetup>>({});
  useEffect(() => {
    const aborter = new AbortController();
    const follow = async () => {
      for (let lines: string[] = [], from = 0; !aborter.signal.aborted; await new Promise((resume) => setTimeout(resume, 250))) {
        try {
          const { result } = await ask("setup", { id, from }, aborter.signal);
          [lines, from] = [lines.concat(result.log.lines), result.log.next];
          setState({ setup: { ...result, log: { ...result.log, lines } } });
          if (result.state !== "working") break;
        } catch (thrown) {
          if (!(thrown instanceof Failure) || thrown.kind === "lost") continue;
          setState({ failure: thrown });
          break;
        }
      }
    };
    void follow().then(refresh);
    return () => aborter.abort();
  }, [id]);
  return state;
}

export function SetupLog({ id, onEdit }: { id: string; onEdit: (form: Form) => void }) {
  const { setup, failure } = useSetup(id);
  const { run, isBusy } = useAction();
  if (!setup) return <Pending failure={failure} />;
  const { state, title, form, made = "", error = "", log } = setup;
  const lines = log.unfinished ? [...log.lines, log.unfinished] : log.lines;
  const cancel = async () => {
    const kept = await act("setup/cancel", { id });
    if (kept) toast(`It was too late to cancel: ${kept} has been made`, "warning");
    navigate("/");
  };
  const retry = async () => {
    const next = await act("setup/start", form);
    navigate(`/new?setup=${next}`, { replace: true });
    await act("setup/cancel", { id });
  };
  const edit = async () => {
    await act("setup/cancel", { id });
    onEdit(form);
  };
  return (
    <>
      <div class="dialog-body setup stack">
        <p class={`progress ${state}`} role="status">
          {state === "working" ? <span class="spinner" /> : <Icon name={state === "made" ? "check" : "alert"} />}
          <strong>{{ working: `Making ${visible(title)}`, made: `${visible(made)} is ready`, failed: `${visible(title)} could not be made` }[state]}</strong>
        </p>
        {log.transfer && (
          <label class="transfer">
            {visible(log.transfer.what)}: {size(log.transfer.bytes)}
            <progress max={log.transfer.size || undefined} value={log.transfer.size ? log.transfer.bytes : undefined} />
          </label>
        )}
        {error && <Notice tone="error">{sentence(error)}</Notice>}
        <Windowed label="Output" class="log" count={lines.length} followsEnd row={(i) => lines[i]} />
      </div>
      <footer>
        {state === "working" && <Button isBusy={isBusy} onClick={() => run(cancel)}>Cancel set-up</Button>}
        {state === "made" && <Button kind="primary" onClick={() => navigate(addressOf(made, "terminal"), { replace: true })}>Open it</Button>}
        {state === "failed" && (
          <>
            <Button onClick={() => run(cancel)}>Discard</Button>
            <Button onClick={() => run(edit)}>Change settings</Button>
            <Button kind="primary" isBusy={isBusy} onClick={() => run(retry)}>Try again</Button>
          </>
        )}
      </footer>
    </>
  );
}
