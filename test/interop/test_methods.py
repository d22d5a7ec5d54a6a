"""Every advertised method gives the published client an answer that it accepts, and the right one."""

import asyncio
import random

import pytest
from a13n_envd_client import EIPDeviceConnection
from a13n_envd_client.eip import v1 as eip

from carriers import PATIENCE_SECONDS
from host import Host, argv, context, encoded, open_host, refused, shell
from targets import Target

LISTENER = """
import signal, socket
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
signal.pause()
"""


async def test_every_advertised_method(target: Target, device: EIPDeviceConnection, host: Host) -> None:
    await describe_device(device, host)
    if "device.metrics" in eip.METHODS:
        await read_metrics(device)
    for use in (describe_session, edit_files, transfer_files, run_commands, cancel, steer_processes, watch_ports):
        await use(host)
    await host.session.close()

    assert target.log.succeeded == set(device.descriptor.available_methods)
    assert set(host.session.descriptor.available_methods) == {
        name for name in target.log.succeeded if not eip.METHODS[name].device_scoped
    }


@pytest.mark.capacity
async def test_100_sessions_are_open_at_once(device: EIPDeviceConnection) -> None:
    hosts = [await open_host(device) for _ in range(100)]
    echoes = [await host.start(shell("cat", keep_stdin_open=True)) for host in hosts]

    async def echo(host: Host, process: eip.ProcessInfo) -> str:
        line = encoded(f"{host.session.session_id}\n".encode())
        await host.client.process_write_stdin(
            eip.ProcessWriteStdinParams(context=context(), handle=process.handle, data=line)
        )
        return await host.first_line(process)

    heard = await asyncio.gather(*map(echo, hosts, echoes))
    assert heard == [host.session.session_id for host in hosts]
    assert len(set(heard)) == 100


async def describe_device(device: EIPDeviceConnection, host: Host) -> None:
    initial = device.descriptor
    assert await device.describe() == initial

    await host.output("mkdir -p places/b places/a && touch places/file")
    listing = await device.list_directories(
        eip.DirectoryListParams(
            expected_device_id=initial.device_id,
            expected_generation=initial.generation,
            path=host.path("places").path,
            limit=10,
        )
    )
    assert [entry.name for entry in listing.entries] == ["a", "b"]
    assert listing.parent_path == initial.default_working_directory


async def read_metrics(device: EIPDeviceConnection) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while (sample := (await device.metrics()).sample) is None:
            await asyncio.sleep(0.05)
    system, root = sample.system, sample.filesystems["root"].metrics
    assert system.memory_total_bytes
    assert system.memory_available_bytes
    assert system.memory_available_bytes <= system.memory_total_bytes
    assert root
    assert 0 < root.available_bytes <= root.free_bytes <= root.total_bytes


async def describe_session(host: Host) -> None:
    opened = host.session.descriptor
    assert (await host.session.readiness()).ready
    assert await host.session.describe() == opened
    assert (await host.client.session_keepalive(eip.SessionKeepaliveParams())).alive
    assert (await host.client.session_attach(eip.SessionAttachParams())).descriptor == opened


async def edit_files(host: Host) -> None:
    client, path = host.client, host.path
    made = await client.file_mkdir(eip.FileMkdirParams(context=context(), path=path("tree/deep"), parents=True))
    assert made.created_directories == 2

    await host.write("tree/a.txt", "one\ntwo €\n")
    await host.patch("tree/a.txt", "@@ -1,2 +1,2 @@\n-one\n+first\n two €\n")
    assert await host.read("tree/a.txt") == "first\ntwo €\n"
    info = (await client.file_stat(eip.FileStatParams(context=context(), path=path("tree/a.txt")))).info
    assert (info.kind, info.size_bytes, info.executable) == (eip.FileKind.FILE, 14, False)

    await client.file_copy(eip.FileCopyParams(context=context(), source=path("tree/a.txt"), destination=path("b")))
    await client.file_move(eip.FileMoveParams(context=context(), source=path("b"), destination=path("tree/deep/b.txt")))
    listed = await client.file_list(eip.FileListParams(context=context(), path=path("tree")))
    assert [entry.relative_path for entry in listed.entries] == ["a.txt", "deep"]
    found = await client.file_find(eip.FileFindParams(context=context(), root=path("tree"), pattern="*.txt"))
    assert [entry.relative_path for entry in found.entries] == ["a.txt", "deep/b.txt"]
    assert await host.search("tree", "^t.o") == [
        (path("tree/a.txt"), 2, "two €"),
        (path("tree/deep/b.txt"), 2, "two €"),
    ]

    removed = await client.file_remove(
        eip.FileRemoveParams(
            context=context(), path=path("tree"), expected_kind=eip.FileKind.DIRECTORY, recursive=True, max_entries=10
        )
    )
    assert removed.removed_entries == 4
    with refused(eip.ErrorType.NOT_FOUND_OR_DENIED):
        await host.read("tree/a.txt")


async def transfer_files(host: Host) -> None:
    session, blob = host.session, host.path("transfers/blob")
    content = random.Random(0).randbytes(3 << 20)
    await host.output("mkdir transfers")

    async with session.open_writer(blob, mode="create") as writer:
        await writer.write(content)
        assert (await writer.commit()).transferred_bytes == len(content)
    async with session.open_writer(blob, mode="replace") as writer:
        await writer.write(b"never committed")
    assert await host.output("ls -A transfers") == "blob"

    async with session.open_reader(blob) as reader:
        assert b"".join([chunk async for chunk in reader]) == content
    async with session.open_reader(blob, byte_range=eip.FileByteRange(offset=1000, length=24)) as reader:
        assert b"".join([chunk async for chunk in reader]) == content[1000:1024]
    async with session.open_reader(blob) as abandoned:
        assert content.startswith(await anext(abandoned))


async def run_commands(host: Host) -> None:
    client = host.client
    params = eip.ShellExecParams(context=context(), request=shell("echo ran >>runs; seq 300000; echo oops >&2; exit 3"))
    result = await client.shell_exec(params)
    assert result.status.exit_code == 3
    assert await host.drain(result.output.stdout) == b"".join(b"%d\n" % n for n in range(1, 300001))
    assert await host.drain(result.output.stderr) == b"oops\n"

    assert await client.shell_exec(params) == result
    assert await host.read("runs") == "ran\n"
    stored = await client.receipt_get(eip.ReceiptGetParams(context=context(), operation_id=params.context.operation_id))
    assert stored.receipt == result.receipt

    await client.output_release(eip.OutputReleaseParams(context=context(), reference=result.output.stdout.reference))
    with refused(eip.ErrorType.INVALID_HANDLE):
        await host.drain(result.output.stdout)


async def cancel(host: Host) -> None:
    await host.output("mkfifo started")
    call = context()
    running = asyncio.create_task(host.run("echo >started; sleep 600", call))
    await host.output("cat started")
    await host.cancel(call)
    assert (await running).status.phase == eip.ProcessPhase.CANCELLED


async def steer_processes(host: Host) -> None:
    client = host.client
    cat = await host.start(shell("cat", keep_stdin_open=True))
    written = await client.process_write_stdin(
        eip.ProcessWriteStdinParams(context=context(), handle=cat.handle, data=encoded(b"hello\n\xff"))
    )
    assert written.accepted_bytes == 7
    assert await host.first_line(cat) == "hello"
    inspected = (await client.process_inspect(eip.ProcessInspectParams(context=context(), handle=cat.handle))).process
    assert (inspected.status.phase, inspected.stdin_open) == (eip.ProcessPhase.RUNNING, True)

    await client.process_close_stdin(eip.ProcessCloseStdinParams(context=context(), handle=cat.handle))
    assert (await host.wait(cat)).exit_code == 0
    await client.process_release(eip.ProcessReleaseParams(context=context(), handle=cat.handle))
    with refused(eip.ErrorType.NOT_FOUND_OR_DENIED):
        await host.wait(cat)
    assert await host.drain(cat.output.stdout) == b"hello\n\xff"

    sleeper = await host.start(argv("sleep", "600"))
    await host.signal(sleeper, eip.RequestedProcessSignal.TERMINATE)
    assert (await host.wait(sleeper)).signal == eip.ProcessSignal.TERMINATE


async def watch_ports(host: Host) -> None:
    listener = await host.start(argv("python3", "-c", LISTENER))
    port = int(await host.first_line(listener))
    target = eip.PortTarget(protocol="tcp", address=eip.PortAddress.LOOPBACK, port=port)
    inspected = await host.client.port_inspect(eip.PortInspectParams(context=context(), target=target))
    assert inspected.observation.status == eip.PortStatus.LISTENING

    assert (await host.kill(listener)).signal == eip.ProcessSignal.KILL
    assert (await host.wait_for_port(port, eip.DesiredPortStatus.NOT_LISTENING)).status == eip.PortStatus.NOT_LISTENING
