"""The ways to start a daemon and reach it with the published client."""

import asyncio
import json
import os
import subprocess
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from a13n_envd_client import ControlFrame, EIPDeviceConnection, EIPTransportFrame, StdioTransport

DAEMON = Path(__file__).resolve().parents[2] / "bin/a13n-envd"
IMAGE = os.environ.get("SANDBOX_TEST_IMAGE", "a13n-sandbox:local")
PATIENCE_SECONDS = 60


class MethodLog:
    """Notes which methods were answered with a result, from the frames that cross a carrier."""

    def __init__(self) -> None:
        self.succeeded: set[str] = set()
        self._pending: dict[int | str, str] = {}

    def observe(self, frame: EIPTransportFrame) -> None:
        if not isinstance(frame, ControlFrame):
            return
        message = json.loads(frame.payload)
        if "method" in message:
            self._pending[message["id"]] = message["method"]
        elif "result" in message:
            self.succeeded.add(self._pending.pop(message["id"]))


class LoggedStdio(StdioTransport):
    log: MethodLog

    async def send(self, frame: EIPTransportFrame) -> None:
        self.log.observe(frame)
        await super().send(frame)

    async def receive(self) -> EIPTransportFrame:
        frame = await super().receive()
        self.log.observe(frame)
        return frame


@asynccontextmanager
async def over_stdio(
    command: Sequence[str], log: MethodLog, environment: dict[str, str] | None = None
) -> AsyncIterator[EIPDeviceConnection]:
    """Connects to a command that speaks EIP. It must exit 0 once its stdin is closed."""
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )
    transport = LoggedStdio.from_process(process)
    assert isinstance(transport, LoggedStdio)
    transport.log = log
    try:
        async with await EIPDeviceConnection.initialize(
            transport,
            expected_device_id=None,
            initialization_timeout=PATIENCE_SECONDS,
            request_timeout=PATIENCE_SECONDS,
        ) as device:
            yield device
        assert await asyncio.wait_for(process.wait(), PATIENCE_SECONDS) == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


class Target(Protocol):
    log: MethodLog

    def connect(self) -> AbstractAsyncContextManager[EIPDeviceConnection]:
        """Starts a daemon that runs commands, with an empty default working directory."""


class Bare:
    """The built daemon, as the user who runs the tests."""

    def __init__(self, scratch: Path) -> None:
        self.log = MethodLog()
        self._scratch = scratch

    def connect(self) -> AbstractAsyncContextManager[EIPDeviceConnection]:
        workspace = self._scratch / "workspace"
        workspace.mkdir()
        environment = {
            "PATH": os.environ["PATH"],
            "A13N_ENVD_FULL_CONTROL": "true",
            "A13N_ENVD_STATE_DIR": str(self._scratch / "state"),
            "A13N_ENVD_RUNTIME_DIR": str(self._scratch / "runtime"),
            "A13N_ENVD_DEFAULT_WORKING_DIRECTORY": str(workspace),
        }
        return over_stdio([str(DAEMON)], self.log, environment)


class Image:
    """A container under Docker's default permissions, with no network."""

    def __init__(self) -> None:
        self.log = MethodLog()

    @asynccontextmanager
    async def connect(
        self, *docker_flags: str, image: str = IMAGE, command: Sequence[str] = ()
    ) -> AsyncIterator[EIPDeviceConnection]:
        name = unique_name()
        run = ["docker", "run", "--rm", "-i", "--network=none", f"--name={name}", *docker_flags, image, *command]
        try:
            async with over_stdio(run, self.log) as device:
                yield device
        except BaseException:
            subprocess.run(["docker", "rm", "--force", name], capture_output=True, check=False)
            raise


@dataclass(frozen=True)
class TargetKind:
    create: Callable[[Path], Target]
    runs_image: bool


TARGETS = {
    "bare-stdio": TargetKind(Bare, runs_image=False),
    "image-stdio": TargetKind(lambda _: Image(), runs_image=True),
}


def unique_name() -> str:
    return f"a13n-interop-{uuid.uuid4().hex[:12]}"


def docker(*arguments: str, stdin: str = "") -> str:
    done = subprocess.run(["docker", *arguments], input=stdin, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()
