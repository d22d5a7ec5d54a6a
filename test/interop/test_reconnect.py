"""A Host that loses its connection attaches again and has lost nothing."""

import asyncio

import pytest
from a13n_envd_client import EIPClientError, EIPDeviceConnection, EIPMethodError
from a13n_envd_client.eip import v1 as eip

from carriers import PATIENCE_SECONDS
from host import Finished, Host, context, encoded, refused, shell
from targets import Networked, Target

pytestmark = pytest.mark.networked


async def retry(host: Host, script: str, call: eip.EIPCallContext) -> Finished:
    """Repeats a call until the daemon has its answer."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            try:
                return await host.run(script, call)
            except EIPMethodError as error:
                if error.error.data.error_type != eip.ErrorType.OPERATION_IN_PROGRESS:
                    raise


async def test_attach_finds_commands_output_and_answers(
    target: Target, device: EIPDeviceConnection, host: Host
) -> None:
    assert isinstance(target, Networked)
    talker = await host.start(shell("echo before; cat; seq 50000", keep_stdin_open=True))
    assert await host.first_line(talker) == "before"
    await host.output("mkfifo started resume")
    script, call = "echo ran >>runs; echo >started; cat resume; exit 5", context()
    unanswered = asyncio.create_task(host.run(script, call))
    await host.output("cat started")

    await target.cut()
    with pytest.raises(EIPClientError):
        await unanswered
    await device.close()

    async with await target.reconnect() as again:
        assert again.descriptor == device.descriptor
        host = Host(await again.attach_session(host.session.descriptor, readiness_timeout=PATIENCE_SECONDS))

        with refused(eip.ErrorType.OPERATION_IN_PROGRESS):
            await host.run(script, call)
        await host.output("echo resumed >resume")
        answer = await retry(host, script, call)
        assert (answer.status.exit_code, answer.stdout) == (5, "resumed\n")
        assert await host.read("runs") == "ran\n"

        await host.client.process_write_stdin(
            eip.ProcessWriteStdinParams(
                context=context(), handle=talker.handle, data=encoded(b"after\n"), close_after_write=True
            )
        )
        assert (await host.wait(talker)).exit_code == 0
        counted = b"".join(b"%d\n" % n for n in range(1, 50001))
        assert await host.drain(talker.output.stdout) == b"before\nafter\n" + counted
