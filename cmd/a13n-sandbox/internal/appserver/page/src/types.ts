// What the server's calls take and give. Its Go types explain the fields.

export interface Target {
  name: string;
  id: string;
}

export interface Window {
  from: number;
  count: number;
}

export interface Part<Row> {
  total: number;
  rows: Row[];
}

export interface Badge {
  text: string;
  tone: "red" | "amber" | "green" | "";
}

export interface Fact {
  subject: string;
  text: string;
  alarming?: boolean;
}

export interface Summary extends Target {
  state: string;
  created?: string;
  root: string;
  project?: string;
  madeBy?: string;
  isAttempt?: boolean;
  badges: Badge[];
  secrets?: string[];
  error?: string;
}

export interface Glance {
  id: string;
  memory?: number;
  waiting?: string;
}

export interface Question {
  id: string;
  deadline: string;
  host?: string;
  port?: number;
  reason?: string;
  method?: string;
  params?: string;
}

export interface Description extends Summary {
  facts: Fact[];
  networkFacts: Fact[];
  ports: { url: string; inside: number; isOpen: boolean }[];
  savesOnlyWorkspace: boolean;
  whyNoSteps?: string;
  homeWarning?: string;
  resetWarning: string;
  deleteWarning: string;
}

export interface Pulse {
  memory?: number;
  step: number;
  questions: Question[];
  program?: string;
}

export type Sandbox = Description & Pulse;

export interface Checkpoint {
  tag: string;
  created: string;
  warning: string;
  facts: Fact[];
}

export interface Choice {
  name: string;
  description: string;
}

export interface Choices {
  presets: Choice[];
  agents: Choice[];
  project: string;
  hosts: string;
}

export interface Form {
  name: string;
  project: string;
  agent: string;
  preset: string;
  image: string;
  home: "none" | "ro" | "rw";
  network: "listed" | "none" | "public" | "open";
  hosts: string;
  asks: boolean;
  acceptsHome: boolean;
}

export interface SetupSummary {
  id: string;
  title: string;
  state: "working" | "made" | "failed";
}

export interface Setup extends SetupSummary {
  form: Form;
  log: { lines: string[]; next: number; unfinished?: string; transfer?: { what: string; bytes: number; size: number } };
  made?: string;
  error?: string;
}

export interface Step {
  number: number;
  first: number;
  parent?: number;
  time: string;
  label: string;
  undone: boolean;
  checkpoints?: string[];
  created: number;
  modified: number;
  removed: number;
  sample: { path: string; kind: "created" | "modified" | "removed" }[];
  reached?: string[];
  denied?: string[];
}

export interface Change {
  path: string;
  from?: string;
  status: "added" | "modified" | "deleted" | "renamed";
  added?: number;
  removed?: number;
  binary?: boolean;
  mode?: string;
  held?: string;
}

export interface Changes {
  step: number;
  files: Change[];
  summary: string;
  notes: string[];
}

export interface Row {
  sign: "+" | "-" | " " | "@" | "\\";
  old?: number;
  new?: number;
  text: string;
}

export interface Remark {
  path: string;
  why: string;
  marked?: boolean;
}

export interface Applied {
  refused: boolean;
  written: number;
  conflicts: Remark[];
  held: Remark[];
  notes: string[];
}

export interface Assessment {
  changes: Changes;
  isUnfinished: boolean;
  ending?: string;
  seconds: number;
  output: string[];
}

export interface Decision {
  time: string;
  allowed: boolean;
  count: number;
  host: string;
  detail: string;
  rule: string;
  canAllow?: boolean;
}

export interface Entry {
  name: string;
  kind: "file" | "directory" | "symlink" | "other";
  size: number;
  modified: string;
}

export interface Place extends Entry {
  entries: Entry[];
  isPartial: boolean;
}
