import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Failure } from "../api";
import type { Badge, Fact, Summary } from "../types";
import { age, sentence, visible } from "../words";
import { Icon, type IconName } from "./icon";

interface ButtonProps {
  kind?: "primary" | "danger" | "wary";
  icon?: IconName;
  isBusy?: boolean;
  disabled?: boolean;
  autofocus?: boolean;
  "aria-label"?: string;
  /** Without it, the button submits its form. */
  onClick?: () => void;
  children: ComponentChildren;
}

/** One that is busy keeps the focus, which a disabled one would lose. */
export function Button({ kind, icon, isBusy, children, ...rest }: ButtonProps) {
  return (
    <button type={rest.onClick ? "button" : "submit"} class={`button ${kind ?? ""}`} aria-disabled={isBusy} {...rest}>
      {isBusy ? <span class="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function Form({ onSubmit, ...rest }: { onSubmit: () => void; class?: string; children: ComponentChildren }) {
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit();
  };
  return <form onSubmit={submit} {...rest} />;
}

interface InputProps {
  value: string;
  onChange: (value: string) => void;
  placeholder?: string;
  "aria-label"?: string;
  list?: string;
  autofocus?: boolean;
  required?: boolean;
  class?: string;
}

export function Input({ onChange, ...rest }: InputProps) {
  return <input type="text" autocomplete="off" autocapitalize="off" spellcheck={false} onInput={(event) => onChange(event.currentTarget.value)} {...rest} />;
}

export function Check({ checked, onChange, children }: { checked: boolean; onChange: (checked: boolean) => void; children: ComponentChildren }) {
  return (
    <label class="check">
      <input type="checkbox" checked={checked} onChange={(event) => onChange(event.currentTarget.checked)} />
      <span>{children}</span>
    </label>
  );
}

export function Field({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

export function Notice({ tone = "info", action, children }: { tone?: "info" | "warning" | "error"; action?: ComponentChildren; children: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === "error" ? "alert" : undefined}>
      <Icon name={tone === "info" ? "info" : "alert"} />
      <div class="notice-text">{children}</div>
      {action}
    </div>
  );
}

export function Failed({ failure }: { failure?: Failure }) {
  return failure ? <Notice tone="error">{sentence(failure.message)}</Notice> : null;
}

/** Stands in for what has not loaded yet, or could not. */
export function Pending({ failure }: { failure?: Failure }) {
  return failure ? (
    <div class="padded">
      <Failed failure={failure} />
    </div>
  ) : (
    <p class="pending" role="status">
      <span class="spinner" /> Loading
    </p>
  );
}

export function Empty({ icon = "box", title, children }: { icon?: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Card({ title, action, class: more = "", children }: { title: string; action?: ComponentChildren; class?: string; children: ComponentChildren }) {
  return (
    <section class={`card ${more}`} aria-label={title}>
      <header>
        <h2>{title}</h2>
        {action}
      </header>
      {children}
    </section>
  );
}

const badgeIcons = { red: "alert", amber: "globe", green: "shield" } as const;

export function Badges({ badges }: { badges: Badge[] }) {
  return (
    <>
      {badges.map(({ text, tone }) => (
        <span key={text} class={`badge ${tone}`}>
          {tone && <Icon name={badgeIcons[tone]} />}
          {text}
        </span>
      ))}
    </>
  );
}

export function Facts({ facts }: { facts: Fact[] }) {
  return (
    <dl class="facts">
      {facts.map(({ subject, text, alarming }, i) => (
        <div key={i} class={alarming ? "alarming" : undefined}>
          <dt>{subject}</dt>
          <dd>
            {alarming && <Icon name="alert" />} {visible(text)}
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function State({ of }: { of: Pick<Summary, "state"> }) {
  return <span class={`state ${of.state}`}>{of.state === "exited" ? "stopped" : of.state}</span>;
}

/** Returns the time, anew after each period. */
export function useNow(periodMs: number): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), periodMs);
    return () => clearInterval(timer);
  }, [periodMs]);
  return Date.now();
}

export function Age({ time }: { time: string }) {
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {age(time, useNow(30_000))}
    </time>
  );
}
