import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Store, useStore } from "./store";

const here = new Store(new URL(location.href));

addEventListener("popstate", () => here.set(new URL(location.href)));

export function navigate(to: string, { replace = false } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", to);
  here.set(new URL(location.href));
}

export function useAddress(): URL {
  return useStore(here);
}

export type Tab = "overview" | "terminal" | "steps" | "changes" | "network" | "files" | "attempts";

/** The name is in the query, since a sandbox may be called "..". */
export function addressOf(name: string, tab: Tab = "overview", more: Record<string, string> = {}): string {
  return `/sandbox/${tab}?${new URLSearchParams({ name, ...more }).toString()}`;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · a13n-sandbox`;
  }, [title]);
}

interface LinkProps {
  to: string;
  class?: string;
  isCurrent?: boolean;
  replace?: boolean;
  children: ComponentChildren;
}

export function Link({ to, isCurrent, replace, ...rest }: LinkProps) {
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(to, { replace });
  };
  return <a href={to} aria-current={isCurrent ? "page" : undefined} onClick={follow} {...rest} />;
}
