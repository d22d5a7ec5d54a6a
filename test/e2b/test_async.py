import asyncio

from e2b import AsyncSandbox, FilesystemEventType, PtySize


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
