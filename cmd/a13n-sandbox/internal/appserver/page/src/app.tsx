import { useLayoutEffect, useState } from "preact/hooks";
import icon from "./icon.svg";
import { Empty, Notice } from "./parts/basics";
import { Icon } from "./parts/icon";
import { Toasts } from "./parts/toasts";
import { Link, useAddress } from "./router";
import { connection } from "./session";
import { useStore } from "./store";
import { List } from "./views/list";
import { NewSheet } from "./views/new";
import { SandboxView } from "./views/sandbox";

export function App() {
  const state = useStore(connection);
  return (
    <>
      <header class="bar">
        <Link to="/" class="brand">
          <img src={icon} alt="" /> a13n-sandbox
        </Link>
        <ThemeButton />
      </header>
      <main>
        {state === "lost" && (
          <Notice tone="error">
            <strong>The connection is lost.</strong> Your sandboxes run on. If <code>a13n-sandbox ui</code> has ended, start it again and open the address that it prints.
          </Notice>
        )}
        {state === "refused" ? <Refused /> : <View />}
      </main>
      <Toasts />
    </>
  );
}

function View() {
  const { pathname, searchParams } = useAddress();
  const [, section, tab = "overview"] = pathname.split("/");
  const name = searchParams.get("name");
  if (section === "sandbox" && name) return <SandboxView key={name} name={name} tab={tab} />;
  return (
    <>
      <List />
      {section === "new" && <NewSheet setup={searchParams.get("setup")} />}
    </>
  );
}

function Refused() {
  return (
    <Empty icon="key" title="This page needs its token">
      <p>
        Open the whole address that <code>a13n-sandbox ui</code> has printed in your terminal. Each run has a new one.
      </p>
    </Empty>
  );
}

/** The theme is the system's until the user chooses the other. */
function ThemeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const [chosen, choose] = useState(localStorage.getItem("theme") ?? "");
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = chosen;
    localStorage.setItem("theme", chosen);
  }, [chosen]);
  const other = (chosen || system) === "dark" ? "light" : "dark";
  return (
    <button class="plain" aria-label={`Use the ${other} theme`} title={`Use the ${other} theme`} onClick={() => choose(other === system ? "" : other)}>
      <Icon name="theme" />
    </button>
  );
}
