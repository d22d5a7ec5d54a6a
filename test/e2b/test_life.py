import signal
from datetime import timedelta

import pytest
from e2b import NotFoundException, Sandbox, SandboxException, SandboxQuery, SandboxState, TimeoutException

from server import until

COUNTER = "while :; do echo >>/tmp/ticks; sleep 0.02; done"


def ids(**query):
    pages, found = Sandbox.list(SandboxQuery(**query), limit=2), []
    while pages.has_next:
        found += [row.sandbox_id for row in pages.next_items()]
    return found


def test_from_create_to_kill(server, create):
    made = create(timeout=100, metadata={"task": "7"})
    info = made.get_info()
    assert (info.template_id, info.metadata, info.state) == ("base", {"task": "7"}, SandboxState.RUNNING)
    assert info.end_at - info.started_at == timedelta(seconds=100)
    assert made.sandbox_id in server.made()
    assert server.cli("exec", made.sandbox_id, "--", "id", "-un") == "user\n"

    assert Sandbox.connect(made.sandbox_id, timeout=5).get_info().end_at == info.end_at
    assert Sandbox.connect(made.sandbox_id, timeout=500).get_info().end_at > info.end_at
    running = made.commands.run("sleep 600", background=True)
    assert made.is_running()
    assert made.kill()
    assert not made.kill()
    assert not made.is_running()
    for call in made.get_info, lambda: Sandbox.connect(made.sandbox_id), lambda: made.set_timeout(5):
        with pytest.raises(NotFoundException):
            call()
    with pytest.raises(TimeoutException):
        made.commands.run("true")
    with pytest.raises(Exception, match=r"(?i)sandbox|closed|incomplete"):
        running.wait()


def test_a_list_has_filters_and_pages(create):
    mark = {"a b": "c&d=%41"}
    made = [create(metadata=mark).sandbox_id for _ in range(3)]
    create(metadata={"a b": "other"})
    assert ids(metadata=mark) == made[::-1]
    Sandbox.pause(made[1])
    assert ids(metadata=mark, state=[SandboxState.PAUSED]) == [made[1]]


def test_a_timeout(create):
    made = create()
    made.set_timeout(0)
    until(lambda: not made.is_running())


def test_a_pause_holds_processes_still(server, create):
    made = create()
    counter = made.commands.run(COUNTER, background=True, timeout=0, user="root")
    until(lambda: made.files.exists("/tmp/ticks"))
    made.pause()
    assert not made.is_running()
    assert made.get_info().state == SandboxState.PAUSED
    with pytest.raises(TimeoutException):
        made.files.read("/tmp/ticks")
    state = server.cli("exec", made.sandbox_id, "--", "ps", "-o", "state=", "-p", str(counter.pid))
    assert state.lower() == "t\n"

    made.connect()
    before = made.files.read("/tmp/ticks")
    until(lambda: made.files.read("/tmp/ticks") != before)
    assert counter.pid in [p.pid for p in made.commands.list()]


def test_a_timeout_can_pause_and_traffic_resume(create):
    made = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    made.files.write("kept", "1")
    made.set_timeout(0)
    until(lambda: made.get_info().state == SandboxState.PAUSED)
    assert made.files.read("kept") == "1"
    assert made.get_info().state == SandboxState.RUNNING


@pytest.mark.copies
def test_a_snapshot_is_a_template_that_outlasts_its_sandbox(create):
    made = create(envs={"FROM": "the first"})
    made.files.write("/opt/kept", "then")
    snapshot = made.create_snapshot()
    made.files.write("/opt/kept", "later")
    assert [s.snapshot_id for s in made.list_snapshots().next_items()] == [snapshot.snapshot_id]
    made.kill()
    assert create(snapshot.snapshot_id).commands.run("cat /opt/kept; echo , $FROM").stdout == "then, the first\n"
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(SandboxException, match="not found"):
        create(snapshot.snapshot_id)


@pytest.mark.newest
@pytest.mark.copies
def test_forks_share_nothing(create):
    made = create()
    made.files.write("a", "first")
    one, two = made.fork(count=2, timeout=600)
    one.files.write("a", "changed")
    assert [s.files.read("a") for s in (made, one, two)] == ["first", "changed", "first"]
    assert one.kill()
    assert two.kill()


@pytest.mark.newest
def test_a_network_update(create):
    """What it lets through, and the header that arrives, are tested in test/serve."""
    made, host = create(), "api.example.test"
    rules = {host: [{"transform": {"headers": {"Authorization": "Bearer not-a-real-key"}}}]}
    made.update_network({"allow_out": [host], "deny_out": ["0.0.0.0/0"], "rules": rules})
    network = made.get_info().network
    assert network["allow_out"] == [host]
    assert "Authorization" in repr(network)
    assert "not-a-real-key" not in repr(network)


def test_metrics(box):
    box.commands.run("head -c 100000000 /dev/zero | sha256sum")
    latest = box.get_metrics()[-1]
    assert 0 < latest.cpu_used_pct <= 100
    assert 0 < latest.mem_used < latest.mem_total
    assert 0 < latest.disk_used < latest.disk_total


def test_what_is_not_offered_is_named(create):
    with pytest.raises(SandboxException, match="volumes"):
        create(volume_mounts={"/data": "mine"})
    for template in "host", "tar:/etc/passwd", "/etc/a.toml":
        with pytest.raises(SandboxException, match=r"not found|server's machine"):
            create(template)


def test_a_server_that_was_killed_takes_its_sandboxes_back(server, create):
    lasting, paused, brief = create(metadata={"k": "v"}), create(), create()
    reader = lasting.commands.run("head -n 1", background=True, stdin=True, timeout=0)
    paused.pause()
    before = lasting.get_info()
    brief.set_timeout(2)
    server.stop(signal.SIGKILL)
    server.start()

    until(lambda: brief.sandbox_id not in ids())
    assert (lasting.get_info().end_at, lasting.get_info().metadata) == (before.end_at, {"k": "v"})
    assert [p.args[-1] for p in lasting.commands.list()] == ["head -n 1"]
    joined = lasting.commands.connect(reader.pid)
    lasting.commands.send_stdin(reader.pid, "still here\n")
    assert joined.wait().stdout == "still here\n"
    assert paused.get_info().state == SandboxState.PAUSED
    assert paused.connect().commands.run("echo back").stdout == "back\n"
