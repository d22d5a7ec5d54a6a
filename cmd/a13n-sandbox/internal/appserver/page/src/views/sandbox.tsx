import type { FunctionComponent } from "preact";
import { targetOf } from "../api";
import { useCall } from "../calls";
import { Age, Badges, Empty, Failed, Notice, Pending, State } from "../parts/basics";
import { addressOf, Link, type Tab, useTitle } from "../router";
import type { Sandbox } from "../types";
import { rootName, sentence, size, visible } from "../words";
import { Attempts } from "./attempts";
import { Changes } from "./changes";
import { Files } from "./files";
import { makers } from "./list";
import { Network } from "./network";
import { Overview, StartButton } from "./overview";
import { Questions } from "./questions";
import { Steps } from "./steps";
import { Terminals } from "./terminal";

interface TabView {
  tab: Tab;
  label: string;
  View: FunctionComponent<{ box: Sandbox }>;
  needsRunning?: boolean;
}

const overview: TabView = { tab: "overview", label: "Overview", View: Overview };

function tabsOf(box: Sandbox): TabView[] {
  if (box.facts.length === 0) return [overview];
  return [
    overview,
    { tab: "terminal", label: "Terminal", View: Terminals, needsRunning: true },
    { tab: "steps", label: "Steps", View: Steps, needsRunning: true },
    { tab: "changes", label: "Changes", View: Changes, needsRunning: true },
    { tab: "network", label: "Network", View: Network },
    { tab: "files", label: "Files", View: Files, needsRunning: true },
    ...(box.isAttempt ? [{ tab: "attempts", label: "Attempts", View: Attempts } as const] : []),
  ];
}

export function SandboxView({ name, tab }: { name: string; tab: string }) {
  const { data: description, failure } = useCall("sandbox", { name, id: "" }, { every: 2000 });
  const beating = useCall("pulse", description?.state === "running" ? targetOf(description) : undefined, { every: 1000 });
  const pulse = beating.isStale ? undefined : beating.data;
  const box = description && { step: 0, questions: [], ...description, ...pulse };
  useTitle(`${box?.questions.length ? `(${box.questions.length}) ` : ""}${visible(name)}`);
  if (failure?.kind === "gone") {
    return (
      <Empty title={`There is no sandbox named ${visible(name)}`}>
        <p>It has been deleted, or it has expired.</p>
        <Link to="/" class="button">All sandboxes</Link>
      </Empty>
    );
  }
  if (!box) return <Pending failure={failure} />;
  const tabs = tabsOf(box);
  const current = tabs.find((each) => each.tab === tab) ?? overview;
  return (
    <div class="view">
      <Heading box={box} />
      <Failed failure={failure} />
      {box.error && <Notice tone="error">{sentence(box.error)}</Notice>}
      <nav class="tabs" aria-label="Views">
        {tabs.map((each) => (
          <Link key={each.tab} to={addressOf(name, each.tab)} isCurrent={each === current}>{each.label}</Link>
        ))}
      </nav>
      <Questions box={box} showsAll={current.tab === "network"} />
      {current.needsRunning && box.state !== "running" ? (
        <div class="panel">
          <Empty title="This sandbox has stopped">
            <p>Its files are kept.</p>
            <StartButton box={box} />
          </Empty>
        </div>
      ) : current.needsRunning && !pulse ? (
        <Pending failure={beating.failure} />
      ) : (
        <current.View key={box.id} box={box} />
      )}
    </div>
  );
}

function Heading({ box }: { box: Sandbox }) {
  const about = [box.project && visible(box.project), rootName(box.root), makers[box.madeBy ?? ""], box.memory && size(box.memory)].filter(Boolean);
  return (
    <div class="heading">
      <div class="identity">
        <div class="title">
          <Link to="/" class="crumb">Sandboxes</Link>
          <h1>{visible(box.name)}</h1>
          <State of={box} />
        </div>
        <p>
          {about.map((text) => `${String(text)} · `)}
          {box.created && <Age time={box.created} />}
        </p>
      </div>
      <div class="badges">
        <Badges badges={box.badges} />
      </div>
    </div>
  );
}
