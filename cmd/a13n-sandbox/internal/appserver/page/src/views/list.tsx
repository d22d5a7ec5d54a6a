import { useState } from "preact/hooks";
import { targetOf } from "../api";
import { useCall } from "../calls";
import { Age, Badges, Empty, Input, Notice, Pending, State } from "../parts/basics";
import { Icon } from "../parts/icon";
import { Windowed } from "../parts/windowed";
import { addressOf, Link, useTitle } from "../router";
import type { Glance, Summary } from "../types";
import { rootName, sentence, size, visible } from "../words";

export const makers: Record<string, string> = { mcp: "Made by an agent", api: "Lent by serve" };

export function List() {
  useTitle("Sandboxes");
  const { data, failure } = useCall("list", {}, { every: 2000 });
  const [filter, setFilter] = useState("");
  if (!data) return <Pending failure={failure} />;
  const { sandboxes, setups, problem } = data;
  const words = filter.toLowerCase().split(/\s+/);
  const shown = sandboxes.filter(({ name, project, root, badges }) => {
    const text = [name, project, root, ...badges.map((badge) => badge.text)].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  return (
    <div class="view">
      <div class="heading">
        <h1>
          Sandboxes {sandboxes.length > 0 && <span class="tally">{sandboxes.length}</span>}
        </h1>
        {sandboxes.length > 0 && (
          <div class="actions">
            <Input aria-label="Filter" placeholder="Filter" value={filter} onChange={setFilter} />
            <NewButton />
          </div>
        )}
      </div>
      {problem && <Notice tone="warning">{sentence(problem)}</Notice>}
      {setups.map(({ id, title, state }) => (
        <Notice key={id} tone={state === "failed" ? "warning" : "info"} action={<Link class="button" to={`/new?setup=${id}`}>Show its output</Link>}>
          <strong>{visible(title)}</strong> {state === "failed" ? "could not be made." : "is being made."}
        </Notice>
      ))}
      <div class="panel">{sandboxes.length === 0 ? <Welcome /> : shown.length === 0 ? <Empty title="No sandbox matches" /> : <Rows sandboxes={shown} />}</div>
    </div>
  );
}

function NewButton() {
  return (
    <Link to="/new" class="button primary">
      <Icon name="plus" /> New sandbox
    </Link>
  );
}

function Welcome() {
  return (
    <Empty title="No sandboxes yet">
      <p>A sandbox is a place where an agent, or you, can work on a copy of a project. You see each step, undo any of them, and keep only what you want.</p>
      <NewButton />
      <p>Or start an agent from your project’s folder, and it shows up here:</p>
      <pre class="command">a13n-sandbox run claude</pre>
    </Empty>
  );
}

function Rows({ sandboxes }: { sandboxes: Summary[] }) {
  const [inView, setInView] = useState<[number, number]>([0, 0]);
  const running = sandboxes.slice(...inView).filter(({ state }) => state === "running");
  const glances = useCall("glances", running.length > 0 ? { sandboxes: running.map(targetOf) } : undefined, { every: 2000, after: 150 }).data;
  const row = (box?: Summary) => box && <Row box={box} glance={box.state === "running" ? glances?.find(({ id }) => id === box.id) : undefined} />;
  return (
    <>
      <div class="sandbox-row columns" aria-hidden="true">
        <span>Name</span>
        <span>Exposes</span>
        <span>State</span>
        <span class="figure">Memory</span>
        <span class="figure">Made</span>
      </div>
      <Windowed label="Sandboxes" class="sandboxes" count={sandboxes.length} onShow={(...range) => setInView(range)} row={(i) => row(sandboxes[i])} />
    </>
  );
}

function Row({ box, glance }: { box: Summary; glance?: Glance }) {
  const about = [box.project && visible(box.project), rootName(box.root), makers[box.madeBy ?? ""]].filter(Boolean).join(" · ");
  return (
    <Link to={addressOf(box.name, glance?.waiting ? "network" : "overview")} class="sandbox-row">
      <span class="who">
        <strong>{visible(box.name)}</strong>
        <span title={about}>{about}</span>
      </span>
      <span class="badges">
        <Badges badges={box.badges} />
        {box.secrets && (
          <span class="badge">
            <Icon name="key" /> {box.secrets.length === 1 ? box.secrets[0] : `${box.secrets.length} secrets`}
          </span>
        )}
        {box.error && <span class="problem">{sentence(box.error)}</span>}
      </span>
      <span class="now">{glance?.waiting ? <span class="badge amber">{glance.waiting}</span> : <State of={box} />}</span>
      <span class="figure">{glance?.memory ? size(glance.memory) : "–"}</span>
      <span class="figure">
        {box.created && <Age time={box.created} />}
      </span>
    </Link>
  );
}
