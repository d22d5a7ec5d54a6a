import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { useEffect, useRef, useState } from "preact/hooks";
import { targetOf } from "../api";
import { Button } from "../parts/basics";
import { addressOf, Link, useAddress } from "../router";
import { token } from "../session";
import type { Sandbox, Target } from "../types";
import { sentence, visible } from "../words";

export function Terminals({ box }: { box: Sandbox }) {
  // One that ends stays on show.
  const program = useRef(box.program);
  program.current = box.program ?? program.current;
  const [startsWithProgram] = useState(box.program !== undefined);
  const asked = useAddress().searchParams.get("of");
  const ofProgram = program.current !== undefined && (asked ? asked === "program" : startsWithProgram);
  return (
    <div class="panel terminal">
      <div class="terminal-bar">
        <nav aria-label="Terminals">
          {program.current && <Link to={addressOf(box.name, "terminal", { of: "program" })} isCurrent={ofProgram} replace>{visible(program.current)}</Link>}
          <Link to={addressOf(box.name, "terminal", { of: "shell" })} isCurrent={!ofProgram} replace>Shell</Link>
        </nav>
        <span>Ctrl-] moves the focus out</span>
      </div>
      <Screen key={ofProgram} box={box} ofProgram={ofProgram} />
    </div>
  );
}

/** A farewell from the server has an ending or an error. */
interface Status {
  isLost?: boolean;
  ending?: string;
  error?: string;
}

function Screen({ box, ofProgram }: { box: Target; ofProgram: boolean }) {
  const element = useRef<HTMLDivElement>(null);
  const [status, setStatus] = useState<Status>({});
  const [visits, setVisits] = useState(0);
  useEffect(() => (element.current ? attend(element.current, targetOf(box), ofProgram, setStatus) : undefined), [visits]);
  const again = (label: string) => <Button onClick={() => setVisits(visits + 1)}>{label}</Button>;
  return (
    <>
      <div class="screen">
        <div ref={element} />
      </div>
      <div class="terminal-status" role="status">
        {status.isLost && <><span class="spinner" /> Connecting again</>}
        {status.ending && <>The {ofProgram ? "program" : "shell"} has ended: {status.ending}. {!ofProgram && again("New shell")}</>}
        {status.error && <>{sentence(status.error)} {!status.ending && again("Connect again")}</>}
      </div>
    </>
  );
}

const theme = {
  background: "#12141a", foreground: "#dde1ea", cursor: "#9db0ff", selectionBackground: "#3a4670",
  black: "#2a2e39", red: "#f4837d", green: "#7fd49b", yellow: "#e8c06c", blue: "#8aa6ff", magenta: "#cf9ff5", cyan: "#6fd0dd", white: "#c9ceda",
  brightBlack: "#8a91a3", brightRed: "#ffa39d", brightGreen: "#a2e8b8", brightYellow: "#f5d894", brightBlue: "#adc1ff", brightMagenta: "#e2bffc", brightCyan: "#9be4ed", brightWhite: "#ffffff",
};

const linkEscape = 8;
const clipboardEscape = 52;
/** The server takes no larger message. */
const chunkBytes = 16 << 10;

function openTerminal(parent: HTMLElement, ofProgram: boolean): Terminal {
  const terminal = new Terminal({ theme, fontSize: 13, lineHeight: 1.2, scrollback: 5000, minimumContrastRatio: 4.5, fontFamily: getComputedStyle(parent).fontFamily });
  for (const escape of [linkEscape, clipboardEscape]) terminal.parser.registerOscHandler(escape, () => true);
  terminal.attachCustomKeyEventHandler((event) => {
    const key = event.ctrlKey && !event.altKey ? event.key : "";
    if (key === "]") parent.closest(".terminal")?.querySelector<HTMLElement>("[aria-current]")?.focus();
    // The browser copies what is selected. An agent would suspend itself, and has no shell to resume it.
    return !(key === "]" || (key === "c" && terminal.hasSelection()) || (key === "z" && ofProgram));
  });
  terminal.open(parent);
  return terminal;
}

/** Shows a terminal in parent, and connects it again whenever the connection is lost. It returns what ends that. */
function attend(parent: HTMLElement, target: Target, ofProgram: boolean, report: (status: Status) => void): () => void {
  const terminal = openTerminal(parent, ofProgram);
  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  fitter.fit();
  const observer = new ResizeObserver(() => fitter.fit());
  observer.observe(parent);
  terminal.focus();

  let socket: WebSocket;
  let retry: ReturnType<typeof setTimeout> | undefined;
  const size = () => ({ rows: terminal.rows, columns: terminal.cols });
  const send = (message: string | Uint8Array, to = socket) => {
    if (to.readyState === WebSocket.OPEN) to.send(message);
  };
  const type = (keys: Uint8Array) => {
    for (let start = 0; start < keys.length; start += chunkBytes) send(keys.subarray(start, start + chunkBytes));
  };
  terminal.onData((keys) => type(new TextEncoder().encode(keys)));
  terminal.onBinary((keys) => type(Uint8Array.from(keys, (key) => key.charCodeAt(0))));
  terminal.onResize(() => send(JSON.stringify({ size: size() })));

  const connect = () => {
    const own = (socket = new WebSocket(`ws://${location.host}/api/terminal`, ["terminal", `token.${token()}`]));
    own.binaryType = "arraybuffer";
    own.onopen = () => {
      // The server begins by drawing the whole screen.
      terminal.write("\x1bc");
      send(JSON.stringify({ ...target, ofProgram, size: size() }));
      report({});
    };
    own.onmessage = ({ data }: MessageEvent<ArrayBuffer | string>) => {
      if (typeof data === "string") {
        own.onclose = null;
        report(JSON.parse(data) as Status);
      } else {
        terminal.write(new Uint8Array(data), () => send("{}", own));
      }
    };
    own.onclose = () => {
      report({ isLost: true });
      retry = setTimeout(connect, 1000);
    };
  };
  connect();
  return () => {
    clearTimeout(retry);
    observer.disconnect();
    socket.onclose = socket.onmessage = null;
    socket.close();
    terminal.dispose();
  };
}
