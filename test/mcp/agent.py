"""An agent on the official client, and the machine on which it meets the built server."""

import asyncio
import os
import secrets
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.session import ElicitationFnT
from mcp.types import CallToolResult, TextContent

BINARY = str(Path(__file__).parents[2] / "bin" / "a13n-sandbox")
PLANTED = "planted-in-the-home-directory"

# A tool's structured result, which the client has checked against the tool's schema.
type Result = dict[str, Any]


def unique_name() -> str:
    return f"mcp-test-{secrets.token_hex(4)}"


def text_of(result: CallToolResult) -> str:
    return "".join(block.text for block in result.content if isinstance(block, TextContent))


async def until(reached: Callable[[], Awaitable[bool]]) -> None:
    """Waits for a state that nothing announces."""
    while not await reached():
        await asyncio.sleep(0.05)


@dataclass
class Agent:
    client: Client

    async def call(self, tool: str, **arguments: object) -> Result:
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, text_of(result)
        assert isinstance(result.structured_content, dict)
        return result.structured_content

    async def refusal(self, tool: str, **arguments: object) -> str:
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, text_of(result)
        return text_of(result)

    async def run(self, **arguments: object) -> Result:
        return await self.call("sandbox_run", **arguments)

    async def output(self, **arguments: object) -> str:
        result = await self.run(**arguments)
        assert (result.get("exit_code"), result["stderr"]) == (0, ""), result
        return str(result["stdout"])


@dataclass
class Machine:
    """A user's home, with a project in it. Every account may read both, so that only the server keeps them apart."""

    home: Path
    project: Path
    temporary: Path
    names: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    @classmethod
    def under(cls, root: Path) -> "Machine":
        machine = cls(root / "home", root / "home" / "project", root / "tmp")
        for directory in (root, machine.home, machine.project, machine.temporary):
            directory.mkdir(exist_ok=True)
            directory.chmod(0o755)
        (machine.home / "id_rsa").write_text(PLANTED)
        return machine

    def environment(self) -> dict[str, str]:
        return {
            "DOCKER_CONFIG": str(Path.home() / ".docker"),
            **os.environ,
            "A13N_SANDBOX_IMAGE": os.environ.get("SANDBOX_TEST_IMAGE", "a13n-sandbox:local"),
            "A13N_SANDBOX_BUILD_NETWORK": "host",
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "HOST_TOKEN": PLANTED,
            **self.variables,
        }

    def name(self, suffix: str = "") -> str:
        """Returns a name for a sandbox, which clean() deletes."""
        self.names.append(unique_name() + suffix)
        return self.names[-1]

    def clean(self) -> None:
        for name in self.names:
            self.cli("delete", "--yes", "--", name, check=False)

    def cli(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [BINARY, *arguments], env=self.environment(), cwd=self.project, input="", capture_output=True, text=True
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    @asynccontextmanager
    async def serve(
        self, *flags: str, cwd: Path | None = None, mode: str = "auto", person: ElicitationFnT | None = None
    ) -> AsyncIterator[Agent]:
        server = StdioServerParameters(
            command=BINARY, args=["mcp", *flags], env=self.environment(), cwd=cwd or self.project
        )
        async with Client(server, mode=mode, elicitation_callback=person) as client:
            yield Agent(client)
