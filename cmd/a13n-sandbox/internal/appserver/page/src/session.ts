import { Store } from "./store";

// Unlike a cookie, this storage belongs to one port. What it has is worthless once that run of ui has ended.
const key = "token";

export const connection = new Store<"up" | "lost" | "refused">("up");

export function token(): string {
  return localStorage.getItem(key) ?? "";
}

/** Takes a token or a code out of the address. Only one that works replaces the token of the other tabs. */
export async function enter(): Promise<void> {
  const given = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
  const [code, offered] = [given.get("code"), given.get("token")];
  if (code) {
    const response = await fetch(`/api/enter/${encodeURIComponent(code)}`, { method: "POST" });
    if (response.ok) localStorage.setItem(key, ((await response.json()) as { result: string }).result);
  } else if (offered) {
    const response = await fetch("/api/hello", { method: "POST", headers: { Authorization: `Bearer ${encodeURIComponent(offered)}` }, body: "{}" });
    if (response.ok) localStorage.setItem(key, offered);
  }
  connection.set("up");
}
