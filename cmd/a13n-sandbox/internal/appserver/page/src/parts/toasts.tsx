import { Store, useStore } from "../store";
import { sentence } from "../words";
import { Icon } from "./icon";

interface Toast {
  text: string;
  tone: "done" | "warning" | "error";
  id: number;
}

const toasts = new Store<Toast[]>([]);
let lastID = 0;

function dismiss(id: number): void {
  toasts.set(toasts.value.filter((other) => other.id !== id));
}

/** Only good news goes away by itself. */
export function toast(text: string, tone: Toast["tone"] = "done"): void {
  const id = ++lastID;
  toasts.set([...toasts.value.filter((other) => other.tone !== "done" && other.text !== text).slice(-3), { text, tone, id }]);
  if (tone === "done") setTimeout(dismiss, 8000, id);
}

export function Toasts() {
  return (
    <div class="toasts" role="status">
      {useStore(toasts).map(({ text, tone, id }) => (
        <div key={id} class={`toast ${tone}`}>
          <Icon name={tone === "done" ? "check" : "alert"} />
          <p>{sentence(text)}</p>
          <button class="plain" aria-label="Dismiss" onClick={() => dismiss(id)}>
            <Icon name="close" />
          </button>
        </div>
      ))}
    </div>
  );
}
