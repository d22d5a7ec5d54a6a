import { useId, useState } from "preact/hooks";
import type { Result } from "../api";
import { act, type Loaded, useAction, useCall } from "../calls";
import { Badges, Button, Check, Facts, Failed, Field, Form, Input, Notice, Pending } from "../parts/basics";
import { Dialog } from "../parts/dialog";
import { navigate } from "../router";
import type { Choices, Form as Settings } from "../types";
import { sentence, visible } from "../words";
import { SetupLog } from "./setup";

export function NewSheet({ setup }: { setup: string | null }) {
  const { data: choices, failure } = useCall("choices", {});
  const [earlier, setEarlier] = useState<Settings>();
  const edit = (settings: Settings) => {
    setEarlier(settings);
    navigate("/new", { replace: true });
  };
  return (
    <Dialog title="New sandbox" class="sheet" onClose={() => navigate("/")}>
      {setup ? <SetupLog key={setup} id={setup} onEdit={edit} /> : choices ? <NewForm choices={choices} earlier={earlier} /> : <Pending failure={failure} />}
    </Dialog>
  );
}

interface Option<Value> {
  value: Value;
  label: string;
  isRisky?: boolean;
}

const homes: Option<Settings["home"]>[] = [
  { value: "none", label: "Isolated" },
  { value: "ro", label: "Read-only", isRisky: true },
  { value: "rw", label: "Read-write", isRisky: true },
];

const networks: Option<Settings["network"]>[] = [
  { value: "none", label: "None" },
  { value: "listed", label: "Listed hosts" },
  { value: "public", label: "Public" },
  { value: "open", label: "Open", isRisky: true },
];

/** Stands among the presets for any image. No preset has such a name. */
const anImage = "an image";

function NewForm({ choices, earlier }: { choices: Choices; earlier?: Settings }) {
  const [form, setForm] = useState<Settings>(
    earlier ?? { name: "", project: choices.project, agent: "", preset: "", image: "", home: "none", network: "listed", hosts: choices.hosts, asks: true, acceptsHome: false },
  );
  const [usesImage, setUsesImage] = useState(form.image !== "");
  const set = (change: Partial<Settings>) => setForm((old) => ({ ...old, ...change }));
  const plan = useCall("plan", { ...form, acceptsHome: false }, { after: 200 });
  const folders = useCall("folders", { typed: form.project }, { after: 100 }).data;
  const foldersID = useId();
  const { run, isBusy, failure } = useAction({ showsFailure: true });
  const isShown = !plan.failure && !plan.isStale;
  const create = async () => navigate(`/new?setup=${await act("setup/start", form)}`, { replace: true });
  const chooseRoot = (root: string) => {
    setUsesImage(root === anImage);
    set({ preset: root === anImage ? "" : root, image: "" });
  };
  return (
    <Form onSubmit={() => run(create)}>
      <div class="dialog-body new">
        <div class="stack">
          <Field label="Project">
            <Input list={foldersID} placeholder="A folder of this machine, to copy in" value={form.project} onChange={(project) => set({ project })} autofocus />
          </Field>
          <datalist id={foldersID}>{folders?.map((path) => <option key={path} value={path} />)}</datalist>
          <div class="pair">
            <Field label="Name">
              <Input placeholder={form.project && "After the project"} required={!form.project} value={form.name} onChange={(name) => set({ name })} />
            </Field>
            <Field label="Agent">
              <select value={form.agent} onChange={(event) => set({ agent: event.currentTarget.value })}>
                <option value="">None</option>
                {choices.agents.map(({ name, description }) => <option key={name} value={name}>{description || name}</option>)}
              </select>
            </Field>
          </div>
          <Field label="Start from">
            <select value={usesImage ? anImage : form.preset} onChange={(event) => chooseRoot(event.currentTarget.value)}>
              <option value="">This machine’s programs, where that can be done</option>
              <optgroup label="A preset">
                {choices.presets.map(({ name, description }) => <option key={name} value={name}>{name}: {description}</option>)}
              </optgroup>
              <option value={anImage}>An image…</option>
            </select>
          </Field>
          {usesImage && (
            <Field label="Image">
              <Input placeholder="python:3.13" required value={form.image} onChange={(image) => set({ image })} />
            </Field>
          )}
          <Segments label="Your home directory" options={homes} value={form.home} onChange={(home) => set({ home, acceptsHome: false })} />
          <Segments label="Network" options={networks} value={form.network} onChange={(network) => set({ network })} />
          {form.network === "listed" && (
            <>
              <Field label="Allowed hosts">
                <Input placeholder="example.com, @npm" value={form.hosts} onChange={(hosts) => set({ hosts })} />
              </Field>
              <Check checked={form.asks} onChange={(asks) => set({ asks })}>Ask me about any other host</Check>
            </>
          )}
        </div>
        <section class="preview stack" aria-label="What it will expose" aria-busy={plan.isStale} tabIndex={0}>
          <h3>What it will expose</h3>
          <Preview plan={plan} form={form} onAccept={(acceptsHome) => set({ acceptsHome })} />
          <Failed failure={failure} />
        </section>
      </div>
      <footer>
        <Button onClick={() => navigate("/")}>Cancel</Button>
        <Button kind="primary" isBusy={isBusy} disabled={!isShown || (form.home !== "none" && !form.acceptsHome)}>Create</Button>
      </footer>
    </Form>
  );
}

function Preview({ plan: { data, failure }, form, onAccept }: { plan: Loaded<Result<"plan">>; form: Settings; onAccept: (accepts: boolean) => void }) {
  if (failure) return <Notice tone="warning">{sentence(failure.message)}</Notice>;
  if (!data) return <Pending />;
  // The driver has its own words for this machine's programs.
  const root = data.root === "host" ? [] : [{ subject: "from", text: data.root }];
  const project = data.project ? `a copy of ${visible(data.project)}, without credentials and ignored files` : "none";
  return (
    <>
      <div class="badges">
        <Badges badges={data.badges} />
      </div>
      {data.homeWarning && (
        <Notice tone="error">
          <p>
            <strong>{data.homeWarning}</strong> That includes <code>~/.ssh</code>, <code>~/.aws</code> and <code>~/.config</code>.
          </p>
          <Check checked={form.acceptsHome} onChange={onAccept}>Expose my credentials</Check>
        </Notice>
      )}
      <Facts facts={[{ subject: "project", text: project }, ...root, ...data.facts]} />
    </>
  );
}

function Segments<Value extends string>({ label, options, value, onChange }: { label: string; options: Option<Value>[]; value: Value; onChange: (value: Value) => void }) {
  return (
    <fieldset class="field">
      <legend>{label}</legend>
      <div class="segments">
        {options.map((option) => (
          <label key={option.value} class={option.isRisky ? "risky" : undefined}>
            <input type="radio" name={label} checked={option.value === value} onChange={() => onChange(option.value)} />
            {option.label}
          </label>
        ))}
      </div>
    </fieldset>
  );
}
