import { useState } from "preact/hooks";
import { Failure, targetOf } from "../api";
import { act, useAction, useCall } from "../calls";
import { Button, Card, Empty, Facts, Form, Input, Pending } from "../parts/basics";
import { Confirm } from "../parts/dialog";
import { Icon } from "../parts/icon";
import { toast } from "../parts/toasts";
import { Windowed } from "../parts/windowed";
import type { Decision, Sandbox } from "../types";
import { clock, visible } from "../words";

type Amendment = { allow: string } | { deny: string };

export function Network({ box }: { box: Sandbox }) {
  const [hosts, setHosts] = useState("");
  const [restart, setRestart] = useState<{ cost: string; amendment: Amendment }>();
  const { run } = useAction();
  const send = async (amendment: Amendment, mayRestart: boolean) => {
    await act("amend", { ...targetOf(box), ...amendment, mayRestart });
    toast("allow" in amendment ? `Allowed ${amendment.allow}` : `Denied ${amendment.deny}`);
    setHosts("");
  };
  const amend = (amendment: Amendment) =>
    run(() =>
      send(amendment, false).catch((thrown: unknown) => {
        if (!(thrown instanceof Failure) || thrown.kind !== "restart") throw thrown;
        setRestart({ cost: thrown.message, amendment });
      }),
    );
  return (
    <div class="network">
      <div class="stack">
        <Card title="What it may reach">
          <Facts facts={box.networkFacts} />
          <Form class="inline" onSubmit={() => amend({ allow: hosts })}>
            <Input aria-label="Hosts" placeholder="example.com, @npm" required value={hosts} onChange={setHosts} />
            <Button disabled={!hosts.trim()}>Allow</Button>
            <Button disabled={!hosts.trim()} onClick={() => amend({ deny: hosts })}>Deny</Button>
          </Form>
        </Card>
        <Ports box={box} />
      </div>
      <section class="panel" aria-label="Decisions">
        <h2 class="pane-title">Decisions</h2>
        {box.state === "running" ? <Decisions box={box} amend={amend} /> : <Empty icon="shield" title="This sandbox has stopped" />}
      </section>
      {restart && (
        <Confirm title="Restart the sandbox?" verb="Restart" isDangerous onConfirm={() => send(restart.amendment, true)} onClose={() => setRestart(undefined)}>
          <p>{restart.cost}</p>
        </Confirm>
      )}
    </div>
  );
}

export function Ports({ box }: { box: Sandbox }) {
  return (
    <Card title="Published ports">
      {box.ports.map(({ url, inside, isOpen }) => (
        <p key={url}>
          {isOpen ? <a href={url} target="_blank" rel="noopener noreferrer">{url} <Icon name="external" /></a> : url}{" "}
          <span class="muted">{isOpen ? "leads" : "is not open now, and would lead"} to its port {inside}</span>
        </p>
      ))}
      {box.ports.length === 0 && <p class="muted">None. To reach a server in it, use <code>a13n-sandbox ports --publish</code>.</p>}
    </Card>
  );
}

function Decisions({ box, amend }: { box: Sandbox; amend: (amendment: Amendment) => void }) {
  const { data: latest, failure } = useCall("decisions", targetOf(box), { every: 1000 });
  // The rows hold still while the pointer is on a button, so that a click cannot land on another host's.
  const [held, hold] = useState<typeof latest>();
  const data = held ?? latest;
  if (!data) return <Pending failure={failure} />;
  if (data.decisions.length === 0) {
    return (
      <Empty icon="shield" title={data.hasGateway ? "No connections yet" : "Nothing is recorded"}>
        <p>{data.hasGateway ? "Each host that the sandbox tries to reach shows here, as it happens." : "The sandbox was made without the gateway. To allow or deny a host gives it one."}</p>
      </Empty>
    );
  }
  const row = (decision?: Decision) => {
    if (!decision) return null;
    const { allowed, canAllow, host, detail, rule, count, time } = decision;
    const [verb, amendment] = allowed ? ["Deny", { deny: host }] : ["Allow", { allow: host }];
    return (
      <div class="decision">
        <span class={`badge ${allowed ? "green" : "red"}`}>{allowed ? "Allowed" : "Denied"}</span>
        <span class="who">
          <strong class="mono" title={visible(host)}>{visible(host)}</strong>
          <span title={visible(`${detail} · ${rule}`)}>{visible(`${detail} · ${rule}`)}</span>
        </span>
        <span class="figure">{count > 1 && `${count}× · `}{clock(time)}</span>
        <span onPointerEnter={() => hold(data)} onPointerLeave={() => hold(undefined)}>
          {(allowed || canAllow) && <Button key={host} aria-label={`${verb} ${visible(host)}`} onClick={() => amend(amendment)}>{verb}</Button>}
        </span>
      </div>
    );
  };
  return <Windowed label="Decisions" class="decisions" count={data.decisions.length} row={(i) => row(data.decisions[i])} />;
}
