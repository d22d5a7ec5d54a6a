import asyncio
from urllib.request import urlopen

import pytest
from e2b import AsyncSandbox, AsyncTemplate, CommandExitException, FilesystemEventType, PtySize, SandboxQuery


async def test_a_life_with_the_async_client():
    box = await AsyncSandbox.create(allow_internet_access=False, metadata={"client": "async"})
    said = await asyncio.gather(*(box.commands.run(f"echo {i}") for i in range(40)))
    assert [int(s.stdout) for s in said] == list(range(40))

    await box.files.make_dir("watched")
    events = asyncio.Queue()
    watch = await box.files.watch_dir("watched", on_event=events.put_nowait)
    await box.files.write("watched/a", "text")
    first = await events.get()
    assert (first.name, first.type) == ("a", FilesystemEventType.CREATE)
    await watch.stop()
    assert await box.files.read("watched/a") == "text"

    screen = []
    terminal = await box.pty.create(PtySize(rows=5, cols=70), on_data=screen.append)
    await box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    await terminal.wait()
    assert b"5 70" in b"".join(screen)

    await box.pause()
    again = await AsyncSandbox.connect(box.sandbox_id)
    assert (await again.get_info()).metadata == {"client": "async"}
    assert await again.kill()


@pytest.fixture
async def own():
    async with await AsyncSandbox.create(allow_internet_access=False, metadata={"client": "own"}) as made:
        yield made


async def test_commands(own):
    with pytest.raises(CommandExitException) as failure:
        await own.commands.run("echo $A $PWD $(id -un) >&2; exit 3", envs={"A": "a"}, cwd="/etc", user="root")
    assert (failure.value.exit_code, failure.value.stderr) == (3, "a /etc root\n")

    reader = await own.commands.run("head -n 1", background=True, stdin=True)
    await reader.disconnect()
    joined = await own.commands.connect(reader.pid)
    await own.commands.send_stdin(reader.pid, "héllo\n")
    assert (await joined.wait()).stdout == "héllo\n"

    sleeper = await own.commands.run("sleep 600", background=True)
    assert sleeper.pid in [p.pid for p in await own.commands.list()]
    assert await sleeper.kill()


async def test_files(own):
    await own.files.write_files([{"path": "tree/a", "data": b"\x00\xff"}, {"path": "tree/b", "data": "b"}])
    await own.files.rename("tree/b", "tree/c")
    assert [entry.name for entry in await own.files.list("tree")] == ["a", "c"]
    assert (await own.files.get_info("tree/a")).size == 2
    assert await own.files.read("tree/a", format="bytes") == b"\x00\xff"
    with urlopen(own.download_url("tree/c")) as signed:
        assert signed.read() == b"b"
    await own.files.remove("tree")
    assert not await own.files.exists("tree")


@pytest.mark.copies
async def test_a_list_metrics_a_snapshot_and_a_timeout(own):
    rows = await AsyncSandbox.list(SandboxQuery(metadata={"client": "own"})).next_items()
    assert [row.sandbox_id for row in rows] == [own.sandbox_id]
    assert (await own.get_metrics())[-1].mem_used > 0
    before = (await own.get_info()).end_at
    await own.set_timeout(3600)
    assert (await own.get_info()).end_at > before

    await own.files.write("kept", "then")
    snapshot = (await own.create_snapshot()).snapshot_id
    async with await AsyncSandbox.create(snapshot, allow_internet_access=False) as made:
        assert await made.files.read("kept") == "then"
    assert await AsyncSandbox.delete_snapshot(snapshot)


@pytest.mark.newest
@pytest.mark.copies
async def test_a_fork_a_network_update_and_a_template(own):
    await own.update_network({"allow_out": ["api.example.test"], "deny_out": ["0.0.0.0/0"]})
    (twin,) = await own.fork(timeout=600)
    assert (await twin.get_info()).network["allow_out"] == ["api.example.test"]
    assert await twin.kill()

    await AsyncTemplate.build(AsyncTemplate().from_base_image().set_envs({"BUILT": "yes"}), "async-built")
    async with await AsyncSandbox.create("async-built", allow_internet_access=False) as made:
        assert (await made.commands.run("echo $BUILT")).stdout == "yes\n"
    assert await AsyncSandbox.delete_snapshot("async-built")
