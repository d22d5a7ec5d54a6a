"""The ways to start a daemon and reach it with the published client."""

import asyncio
import os
import secrets
import subprocess
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Protocol

from a13n_envd_client import AcceptedWebSocketTransport, EIPDeviceConnection, EIPTransport, HttpTransport

from carriers import PATIENCE_SECONDS, MethodLog, Server, initialize, over_stdio, running, websocket_listener

DAEMON = Path(__file__).resolve().parents[2] / "bin/a13n-envd"
IMAGE = os.environ.get("SANDBOX_TEST_IMAGE", "a13n-sandbox:local")
MONITORING = '{"monitoring": {"filesystems": {"root": "/"}}}'


class Target(Protocol):
    log: MethodLog

    def connect(self) -> AbstractAsyncContextManager[EIPDeviceConnection]:
        """Starts a daemon that runs commands and reports metrics, with an empty default working directory."""


class Bare:
    """The built daemon, as the user who runs the tests."""

    def __init__(self, scratch: Path) -> None:
        self.log = MethodLog()
        workspace = scratch / "workspace"
        workspace.mkdir()
        self._environment = {
            "PATH": os.environ["PATH"],
            "A13N_ENVD_FULL_CONTROL": "true",
            "A13N_ENVD_CONFIG_JSON": MONITORING,
            "A13N_ENVD_STATE_DIR": str(scratch / "state"),
            "A13N_ENVD_RUNTIME_DIR": str(scratch / "runtime"),
            "A13N_ENVD_DEFAULT_WORKING_DIRECTORY": str(workspace),
        }


class Stdio(Bare):
    def connect(self) -> AbstractAsyncContextManager[EIPDeviceConnection]:
        return over_stdio([str(DAEMON)], self.log, self._environment)


class Networked(Bare):
    """A daemon that outlives its connections. It must exit 0 on SIGTERM."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self._cleanup = AsyncExitStack()
        self._token = secrets.token_hex(32)
        self._token_file = scratch / "token"
        self._token_file.touch(0o600)
        self._token_file.write_text(self._token + "\n")

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[EIPDeviceConnection]:
        async with self._cleanup:
            settings = {f"A13N_ENVD_{name}": value for name, value in (await self._prepare()).items()}
            async with running([str(DAEMON)], self._environment | settings) as self._daemon:
                async with await self.reconnect() as device:
                    yield device
                assert await self._daemon.stop() == 0
                assert self._token not in self._daemon.printed

    async def reconnect(self) -> EIPDeviceConnection:
        return await initialize(await self._transport(self._daemon), self.log)

    async def cut(self) -> None:
        """Drops the newest connection without a word to the daemon."""
        raise NotImplementedError

    async def _prepare(self) -> dict[str, str]:
        """Returns the carrier's variables, less their prefix."""
        raise NotImplementedError

    async def _transport(self, daemon: Server) -> EIPTransport:
        raise NotImplementedError


class Http(Networked):
    async def cut(self) -> None:
        await self._newest.close()

    async def _prepare(self) -> dict[str, str]:
        return {
            "TRANSPORT": "http",
            "HTTP_BIND": "127.0.0.1:0",
            "HTTP_PLAINTEXT_SCOPE": "loopback",
            "HTTP_CREDENTIAL_FILE": str(self._token_file),
        }

    async def _transport(self, daemon: Server) -> EIPTransport:
        self._newest = HttpTransport(f"http://{await daemon.address()}", self._token, request_timeout=PATIENCE_SECONDS)
        return self._newest


class ReverseWebSocket(Networked):
    async def cut(self) -> None:
        self._newest.transport.abort()
        await self._newest.wait_closed()

    async def _prepare(self) -> dict[str, str]:
        url, self._accepted = await self._cleanup.enter_async_context(websocket_listener(self._token))
        return {
            "TRANSPORT": "reverse_websocket",
            "REVERSE_WS_URL": url,
            "REVERSE_WS_CREDENTIAL_FILE": str(self._token_file),
        }

    async def _transport(self, daemon: Server) -> EIPTransport:
        self._newest = await asyncio.wait_for(self._accepted.get(), PATIENCE_SECONDS)
        return AcceptedWebSocketTransport(self._newest)


class Image:
    """A container under Docker's default permissions, with no network."""

    def __init__(self) -> None:
        self.log = MethodLog()

    @asynccontextmanager
    async def connect(
        self, *docker_flags: str, image: str = IMAGE, command: Sequence[str] = ()
    ) -> AsyncIterator[EIPDeviceConnection]:
        name = unique_name()
        flags = ["--network=none", f"--name={name}", f"--env=A13N_ENVD_CONFIG_JSON={MONITORING}", *docker_flags]
        try:
            async with over_stdio(["docker", "run", "--rm", "-i", *flags, image, *command], self.log) as device:
                yield device
        except BaseException:
            remove_container(name)
            raise


TARGETS: dict[str, Callable[[Path], Target]] = {
    "stdio": Stdio,
    "http": Http,
    "websocket": ReverseWebSocket,
    "image-stdio": lambda _: Image(),
}


@asynccontextmanager
async def container(name: str, *docker_flags: str, command: Sequence[str] = ()) -> AsyncIterator[Server]:
    """Runs the image without stdin, where it shares this machine's loopback."""
    run = ["docker", "run", "--rm", "--network=host", f"--name={name}", *docker_flags, IMAGE, *command]
    try:
        async with running(run) as server:
            yield server
    finally:
        remove_container(name)


def remove_container(name: str) -> None:
    subprocess.run(["docker", "rm", "--force", name], capture_output=True, check=False)


def unique_name() -> str:
    return f"a13n-interop-{uuid.uuid4().hex[:12]}"


def docker(*arguments: str, stdin: str = "") -> str:
    done = subprocess.run(["docker", *arguments], input=stdin, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()
