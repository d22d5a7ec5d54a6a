"""The server as a process, spoken to as the client would not."""

import json
import signal
import subprocess
from collections.abc import Iterator

import pytest

from agent import BINARY, Machine, Result
from test_run import is_running, sleeper, until_running


class Server:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        self.process, self.stdin, self.stdout = process, process.stdin, process.stdout

    def write(self, line: bytes) -> None:
        self.stdin.write(line + b"\r\n")
        self.stdin.flush()

    def send(self, number: int, method: str, **params: object) -> None:
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())

    def receive(self) -> Result:
        return dict(json.loads(self.stdout.readline()))


@pytest.fixture
def server(machine: Machine) -> Iterator[Server]:
    with subprocess.Popen(
        [BINARY, "mcp"], env=machine.environment(), cwd=machine.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        server = Server(process)
        server.send(
            0, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "", "version": ""}
        )
        assert server.receive()["result"]["serverInfo"]["name"] == "a13n-sandbox"
        server.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
        yield server


@pytest.mark.parametrize("end", ["stdin", "stdout", "SIGTERM", "SIGINT", "SIGHUP"])
async def test_its_end_is_that_of_every_command(server: Server, where: dict[str, str], end: str) -> None:
    titles = []
    for number, background in enumerate((True, False), start=1):
        sleep, title = sleeper()
        arguments = {**where, "command": f"trap '' TERM; seq 99999; {sleep}; true", "background": background}
        server.send(number, "tools/call", name="sandbox_run", arguments=arguments)
        await until_running(title)
        titles.append(title)
        assert not background or server.receive()["result"]["structuredContent"]["state"] == "running"
    if end == "stdin":
        server.stdin.close()
    elif end == "stdout":
        server.stdout.close()
        server.send(3, "ping")
    else:
        server.process.send_signal(signal.Signals[end])
    assert server.process.wait() == 0
    assert not any(map(is_running, titles))


def test_a_bad_line_is_answered_and_the_server_goes_on(server: Server) -> None:
    lines = {b"{oops": -32700, b"{} {}": -32700, b"[]": -32600, b'{"id":1}': -32600, b" " * (32 << 20) + b"1": -32600}
    for line, code in lines.items():
        server.write(line)
        assert server.receive()["error"]["code"] == code
    server.write(b"")
    server.send(2, "tools/call", name="sandbox_run", arguments=None)
    assert "command or argv" in server.receive()["result"]["content"][0]["text"]
    server.send(1, "ping")
    assert server.receive() == {"jsonrpc": "2.0", "id": 1, "result": {}}
