import { useEffect, useRef, useState } from "preact/hooks";
import { type Answer, ask, Failure, type Method, type Params, type Result } from "./api";
import { toast } from "./parts/toasts";
import { Store, useStore } from "./store";
import type { Part, Window } from "./types";

const retryMs = 1500;
const changes = new Store(0);

/** Makes all that is being followed ask at once. */
export function refresh(): void {
  changes.set(changes.value + 1);
}

document.addEventListener("visibilitychange", refresh);

/** Makes a call that changes something, and shows its warnings. */
export async function act<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
  try {
    const { result, warnings = [] } = await ask(method, params);
    for (const warning of warnings) toast(warning, "warning");
    return result;
  } finally {
    refresh();
  }
}

export interface Loaded<R> {
  /** The last answer stays if asking again fails. */
  data?: R;
  failure?: Failure;
  /** Says that the data or the failure is for earlier params. */
  isStale: boolean;
}

interface CallOptions {
  /** Asks again so many milliseconds after each answer, while the page can be seen. */
  every?: number;
  /** Waits so long for the params to settle. */
  after?: number;
  /** Asks again when this changes. */
  version?: string | number;
}

/** Makes a call that only reads, and again when its params change. Without params it makes none. */
export function useCall<M extends Method>(method: M, params: Params<M> | undefined, { every, after = 0, version }: CallOptions = {}): Loaded<Result<M>> {
  const key = JSON.stringify([params, version]);
  const change = useStore(changes);
  const [state, setState] = useState<{ key?: string; answer?: Answer<Result<M>>; failure?: Failure }>({});
  useEffect(() => {
    if (!params) {
      setState({});
      return;
    }
    const aborter = new AbortController();
    let last = state.answer;
    const load = async () => {
      let pause = every;
      try {
        const answer = (last = await ask(method, params, aborter.signal, last));
        if (aborter.signal.aborted) return;
        setState((old) => (old.answer === answer && old.key === key && !old.failure ? old : { key, answer }));
      } catch (thrown) {
        if (aborter.signal.aborted) return;
        const failure = Failure.of(thrown);
        if (failure.kind === "lost") pause = retryMs;
        else setState((old) => ({ key, failure, answer: old.key === key ? old.answer : undefined }));
      }
      if (pause && !(every && document.hidden)) timer = setTimeout(() => void load(), pause);
    };
    let timer = setTimeout(() => void load(), after);
    return () => {
      aborter.abort();
      clearTimeout(timer);
    };
  }, [method, key, every, every && change]);
  return { data: state.answer?.result, failure: state.failure, isStale: state.key !== key };
}

export interface Action {
  /** Does nothing while earlier work is under way. */
  run: (work: () => Promise<unknown>) => void;
  isBusy: boolean;
  failure?: Failure;
}

/** Runs what a button does. Its failure is a toast, unless the caller is there to show it. */
export function useAction({ showsFailure = false } = {}): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isBusy: false });
  const isShown = useRef(showsFailure);
  useEffect(() => () => void (isShown.current = false), []);
  const run = (work: () => Promise<unknown>) => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (thrown: unknown) => {
        const failure = Failure.of(thrown);
        if (!isShown.current) toast(failure.message, "error");
        setState({ isBusy: false, failure });
      },
    );
  };
  return { ...state, run };
}

const pageRows = 200;

export interface Paged<Row> {
  total?: number;
  failure?: Failure;
  at: (index: number) => Row | undefined;
  /** Tells which rows are in view. */
  show: (first: number, end: number) => void;
}

/** Loads only the pages of a long list that are in view. When version changes, the old rows stay until the new ones are there. */
export function usePaged<Row>(load: (window: Window, signal: AbortSignal) => Promise<Answer<Part<Row>>>, version?: string): Paged<Row> {
  const [first, setFirst] = useState(0);
  const [last, setLast] = useState(0);
  const [tries, setTries] = useState(0);
  const [state, setState] = useState<{ version?: string; total?: number; pages: Map<number, Row[]>; failure?: Failure }>({ pages: new Map() });
  useEffect(() => {
    const aborter = new AbortController();
    const loadPages = async () => {
      const pages = new Map<number, Row[]>();
      let { total } = state;
      for (let page = first; page <= last; page++) {
        let rows = state.version === version ? state.pages.get(page) : undefined;
        if (!rows) ({ total, rows } = (await load({ from: page * pageRows, count: pageRows }, aborter.signal)).result);
        pages.set(page, rows);
      }
      if (!aborter.signal.aborted) setState({ version, total, pages });
    };
    loadPages().catch((thrown: unknown) => {
      const failure = Failure.of(thrown);
      if (failure.kind === "lost") setTimeout(() => setTries(tries + 1), retryMs);
      else if (!aborter.signal.aborted) setState({ pages: new Map(), failure });
    });
    return () => aborter.abort();
  }, [version, first, last, tries]);
  return {
    total: state.total,
    failure: state.failure,
    at: (index) => state.pages.get(Math.floor(index / pageRows))?.[index % pageRows],
    show: (from, end) => {
      setFirst(Math.floor(from / pageRows));
      setLast(Math.floor(Math.max(from, end - 1) / pageRows));
    },
  };
}
