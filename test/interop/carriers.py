"""The published client's end of each carrier, and the processes at the other."""

import asyncio
import json
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from http import HTTPStatus

from a13n_envd_client import ControlFrame, EIPDeviceConnection, EIPTransport, EIPTransportFrame, StdioTransport
from websockets import Request, Response, Subprotocol
from websockets.asyncio.server import ServerConnection, serve

PATIENCE_SECONDS = 60


class MethodLog:
    """Notes which methods were answered with a result, from the frames that cross a carrier."""

    def __init__(self) -> None:
        self.succeeded: set[str] = set()

    def watch(self, transport: EIPTransport) -> None:
        # In place, because the client treats a transport by its type.
        send, receive = transport.send, transport.receive
        pending: dict[int | str, str] = {}

        async def logged_send(frame: EIPTransportFrame) -> None:
            if isinstance(frame, ControlFrame):
                request = json.loads(frame.payload)
                pending[request["id"]] = request["method"]
            await send(frame)

        async def logged_receive() -> EIPTransportFrame:
            frame = await receive()
            if isinstance(frame, ControlFrame) and "result" in (response := json.loads(frame.payload)):
                self.succeeded.add(pending.pop(response["id"]))
            return frame

        vars(transport).update(send=logged_send, receive=logged_receive)


async def initialize(transport: EIPTransport, log: MethodLog) -> EIPDeviceConnection:
    log.watch(transport)
    return await EIPDeviceConnection.initialize(
        transport, expected_device_id=None, initialization_timeout=PATIENCE_SECONDS, request_timeout=PATIENCE_SECONDS
    )


@asynccontextmanager
async def over_stdio(
    command: Sequence[str], log: MethodLog, environment: dict[str, str] | None = None
) -> AsyncIterator[EIPDeviceConnection]:
    """Connects to a command that speaks EIP. It must exit 0 once its stdin is closed."""
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )
    try:
        async with await initialize(StdioTransport.from_process(process), log) as device:
            yield device
        assert await asyncio.wait_for(process.wait(), PATIENCE_SECONDS) == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


class Server:
    """A process that runs until it is told to stop. What it prints is kept, and shown if the test fails."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.printed = ""
        self._process = process
        self._news = asyncio.Event()
        self._reading = asyncio.create_task(self._read())

    async def _read(self) -> None:
        assert self._process.stdout
        async for line in self._process.stdout:
            self.printed += line.decode()
            sys.stderr.write(line.decode())
            self._news.set()
        self._news.set()

    @property
    def ended(self) -> bool:
        return self._reading.done()

    async def line_with(self, text: str) -> str:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while text not in self.printed:
                assert not self.ended, f"it ended without printing {text!r}"
                self._news.clear()
                await self._news.wait()
        return next(line for line in self.printed.splitlines() if text in line)

    async def address(self) -> str:
        """Waits until a daemon listens."""
        return str(json.loads(await self.line_with('"listening"'))["address"])

    async def exit_status(self) -> int:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await asyncio.shield(self._reading)
            return await self._process.wait()

    async def stop(self) -> int:
        if self._process.returncode is None:
            self._process.terminate()
        return await self.exit_status()


@asynccontextmanager
async def running(command: Sequence[str], environment: dict[str, str] | None = None) -> AsyncIterator[Server]:
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
    )
    server = Server(process)
    try:
        yield server
    finally:
        try:
            await server.stop()
        except TimeoutError:
            process.kill()
            raise


@asynccontextmanager
async def websocket_listener(token: str) -> AsyncIterator[tuple[str, asyncio.Queue[ServerConnection]]]:
    """Listens as a Host does. Yields the URL, and the connections that presented the token."""
    accepted: asyncio.Queue[ServerConnection] = asyncio.Queue()

    def authenticate(connection: ServerConnection, request: Request) -> Response | None:
        if request.headers.get("Authorization") == f"Bearer {token}":
            return None
        return connection.respond(HTTPStatus.UNAUTHORIZED, "")

    async def hold(connection: ServerConnection) -> None:
        accepted.put_nowait(connection)
        await connection.wait_closed()

    async with serve(hold, "127.0.0.1", 0, process_request=authenticate, subprotocols=[Subprotocol("eip.v1")]) as host:
        (listener,) = host.sockets
        yield f"ws://127.0.0.1:{listener.getsockname()[1]}/eip", accepted
