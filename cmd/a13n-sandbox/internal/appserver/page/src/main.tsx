import { render } from "preact";
import { App } from "./app";
import { enter } from "./session";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/code.css";
import "./styles/views.css";

// A link that differs from this tab's address only in its token loads no new page.
addEventListener("hashchange", () => void enter());

void enter().finally(() => render(<App />, document.body));
