import { connection, token } from "./session";
import type * as T from "./types";

type None = Record<string, never>;
type On<More = unknown> = T.Target & More;

/** The params and the result of each call in server.go that takes JSON. */
interface Calls {
  list: [None, { sandboxes: T.Summary[]; setups: T.SetupSummary[]; problem?: string }];
  glances: [{ sandboxes: T.Target[] }, T.Glance[]];

  choices: [None, T.Choices];
  folders: [{ typed: string }, string[]];
  plan: [T.Form, { root: string; project?: string; badges: T.Badge[]; facts: T.Fact[]; homeWarning?: string }];
  "setup/start": [T.Form, string];
  setup: [{ id: string; from: number }, T.Setup];
  "setup/cancel": [{ id: string }, string];

  sandbox: [On, T.Description];
  pulse: [On, T.Pulse];
  checkpoints: [On, { checkpoints: T.Checkpoint[]; lost?: string }];
  start: [On, None];
  stop: [On, None];
  checkpoint: [On<{ tag: string }>, string];
  rollback: [On<{ tag: string }>, None];
  fork: [On<{ as: string; acceptsHome: boolean }>, None];
  reset: [On, None];
  delete: [On, None];

  "steps/record": [On, number];
  steps: [On<T.Window>, T.Part<T.Step>];
  step: [On<{ number: number }>, T.Step];
  undo: [On<{ to?: number; kill: boolean }>, { ofRollback: boolean; to: number; restored: number; tooLarge: string[] }];

  changes: [On<{ step?: number }>, T.Changes];
  diff: [On<T.Window & { step?: number; reviewed?: number; paths: string[]; look: string }>, T.Part<T.Row>];
  apply: [On<{ paths: string[]; accepted: string[]; reviewed: number; markers: boolean }>, T.Applied];
  revert: [On, number];
  attempts: [On, T.Summary[]];
  assess: [On<{ script: string }>, T.Assessment];

  decisions: [On, { hasGateway: boolean; decisions: T.Decision[] }];
  answer: [On<{ question: string; answer: "once" | "always" | "no" }>, None];
  amend: [On<{ allow?: string; deny?: string; mayRestart?: boolean }>, None];

  browse: [On<{ path: string }>, T.Place];
  read: [On<T.Window & { path: string; look: string }>, T.Part<T.Row>];
  download: [On<{ path: string }>, string];
}

export type Method = keyof Calls;
export type Params<M extends Method> = Calls[M][0];
export type Result<M extends Method> = Calls[M][1];

export class Failure extends Error {
  constructor(
    message: string,
    readonly kind?: "gone" | "busy" | "restart" | "conflict" | "lost",
  ) {
    super(message);
  }

  static of(thrown: unknown): Failure {
    return thrown instanceof Failure ? thrown : new Failure(String(thrown));
  }
}

export interface Answer<R> {
  result: R;
  warnings?: string[];
  digest: string;
}

interface Options {
  signal?: AbortSignal;
  /** That of an answer which need not be sent again. */
  digest?: string;
}

async function post(path: string, body: BodyInit, { signal, digest = "" }: Options = {}): Promise<Response> {
  let response;
  try {
    response = await fetch(`/api/${path}`, { method: "POST", body, signal, headers: { Authorization: `Bearer ${token()}`, "Result-Digest": digest } });
  } catch (thrown) {
    if (signal?.aborted) throw thrown;
    connection.set("lost");
    throw new Failure("The connection to a13n-sandbox ui is lost.", "lost");
  }
  connection.set(response.status === 401 ? "refused" : "up");
  if (!response.ok) {
    const { message, kind } = (await response.json()) as Pick<Failure, "message" | "kind">;
    throw new Failure(message, kind);
  }
  return response;
}

/** Gives back the last answer if the server's is still that. */
export async function ask<M extends Method>(method: M, params: Params<M>, signal?: AbortSignal, last?: Answer<Result<M>>): Promise<Answer<Result<M>>> {
  const response = await post(method, JSON.stringify(params), { signal, digest: last?.digest });
  if (last && response.status === 204) return last;
  return { ...((await response.json()) as Answer<Result<M>>), digest: response.headers.get("Result-Digest") ?? "" };
}

export async function upload(to: T.Target, path: string, file: File, replace: boolean): Promise<void> {
  const query = new URLSearchParams({ ...targetOf(to), path, ...(replace && { replace: "" }) });
  await post(`upload?${query.toString()}`, file);
}

/** Leaves out all else that a sandbox's description has, which the server would refuse. */
export function targetOf({ name, id }: T.Target): T.Target {
  return { name, id };
}
