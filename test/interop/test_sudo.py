"""A command that became root still ends when told to, and ALLOW_SUDO=false lets none become root."""

import asyncio

import pytest
from a13n_envd_client import EIPDeviceConnection
from a13n_envd_client.eip import v1 as eip

from host import Host, context, open_host, shell
from targets import Image

pytestmark = pytest.mark.image

# Prints its UID from the process that becomes the sleep.
ROOT_SLEEP = "sudo -n sh -c 'echo $(id -u); exec sleep 600'"

# Each way to gain privilege prints its name when it works.
PLANT_PRIVILEGED_PROGRAMS = """
install -m 4755 /usr/bin/head /usr/local/bin/setuid-head
install /usr/bin/head /usr/local/bin/capable-head
setcap cap_dac_override+ep /usr/local/bin/capable-head
exec a13n-envd
"""
TRY_PRIVILEGES = """
sudo -n head /etc/shadow >/dev/null && echo sudo
setuid-head /etc/shadow >/dev/null && echo setuid
capable-head /etc/shadow >/dev/null && echo capability
echo tried
"""


async def survivors(host: Host) -> str:
    return (await host.run("pgrep --list-full --uid 0 --exact 'sudo|sh|sleep'")).stdout


async def start_root_sleep(host: Host) -> eip.ProcessInfo:
    process = await host.start(shell(ROOT_SLEEP))
    assert await host.first_line(process) == "0"
    assert "sleep 600" in await survivors(host)
    return process


async def test_timeout_ends_sudo_sleep(host: Host) -> None:
    # On a busy machine a short limit can pass before sudo has started, which proves nothing.
    for wall_time_ms in (500, 4000, 30000):
        finished = await host.run(shell(ROOT_SLEEP, wall_time_ms=wall_time_ms))
        if finished.stdout:
            break
    assert finished.stdout == "0\n"
    assert (finished.status.phase, finished.status.cleanup) == (eip.ProcessPhase.TIMED_OUT, eip.CleanupOutcome.COMPLETE)
    assert await survivors(host) == ""


async def test_kill_ends_sudo_sleep(host: Host) -> None:
    status = await host.kill(await start_root_sleep(host))
    assert (status.signal, status.cleanup) == (eip.ProcessSignal.KILL, eip.CleanupOutcome.COMPLETE)
    assert await survivors(host) == ""


async def test_cancel_ends_sudo_sleep(host: Host) -> None:
    await host.output("mkfifo started")
    call = context()
    running = asyncio.create_task(host.run(f"{ROOT_SLEEP} >started", call))
    assert await host.output("head -n 1 started") == "0"
    await host.cancel(call)
    status = (await running).status
    assert (status.phase, status.cleanup) == (eip.ProcessPhase.CANCELLED, eip.CleanupOutcome.COMPLETE)
    assert await survivors(host) == ""


async def test_interrupt_ends_sudo_sleep(host: Host) -> None:
    process = await start_root_sleep(host)
    await host.signal(process, eip.RequestedProcessSignal.INTERRUPT)
    status = await host.wait(process)
    assert (status.signal, status.cleanup) == (eip.ProcessSignal.INTERRUPT, eip.CleanupOutcome.COMPLETE)
    assert await survivors(host) == ""


async def test_session_close_ends_sudo_sleep(device: EIPDeviceConnection, host: Host) -> None:
    await start_root_sleep(host)
    escaped = await host.start(shell(f"setsid --wait {ROOT_SLEEP}"))
    assert await host.first_line(escaped) == "0"
    await host.session.close()
    assert await survivors(await open_host(device)) == ""


@pytest.mark.parametrize(
    ("allow_sudo", "sessions", "gained"),
    [("true", 1, ["sudo", "setuid", "capability"]), ("false", 10, [])],
    ids=["allowed", "blocked"],
)
async def test_allow_sudo_decides_every_way_to_gain_privilege(
    image: Image, allow_sudo: str, sessions: int, gained: list[str]
) -> None:
    command = ["sh", "-ec", PLANT_PRIVILEGED_PROGRAMS]
    async with image.connect(f"--env=A13N_ENVD_ALLOW_SUDO={allow_sudo}", command=command) as device:
        assert device.descriptor.boundary.privilege_gain_blocked == (not gained)
        for _ in range(sessions):
            host = await open_host(device)
            # At once, so that they start from several of the worker's threads.
            tries = await asyncio.gather(*(host.output(TRY_PRIVILEGES) for _ in range(10)))
            assert [printed.split() for printed in tries] == [[*gained, "tried"]] * 10
