"""a13n-harness-ui pairs with the image running `a13n-envd connect`."""

import asyncio
import os
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any

import httpx2
import pytest

from carriers import PATIENCE_SECONDS, Server, running
from targets import container, docker, unique_name

CONFIGURATION = """\
schema_version: "1"
process:
  pricing_auto_update: false
  terminal_update_check: false
"""


async def until(condition: Callable[[], Awaitable[bool]], patience: float = PATIENCE_SECONDS) -> None:
    async with asyncio.timeout(patience):
        while not await condition():
            await asyncio.sleep(0.1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class UI:
    """The API that the UI's own pages call."""

    def __init__(self, http: httpx2.AsyncClient) -> None:
        self.url = str(http.base_url)
        self._http = http

    async def get(self, route: str, **query: str) -> Any:
        return (await self._http.get(route, params=query or None)).raise_for_status().json()

    async def post(self, route: str) -> Any:
        return (await self._http.post(route)).raise_for_status().json()

    async def wait_for_device(self, device: str, *, available: bool) -> None:
        async def is_so() -> bool:
            return (await self.get(device))["available"] is available

        await until(is_so)

    async def directories(self, device: str, path: str) -> list[str]:
        return [entry["name"] for entry in (await self.get(f"{device}/directories", path=path))["entries"]]


@pytest.fixture
async def ui(tmp_path: Path) -> AsyncIterator[UI]:
    configuration, port, key = tmp_path / "a13n-harness-ui.yaml", free_port(), secrets.token_hex(16)
    configuration.write_text(CONFIGURATION)
    command = [
        *(sys.executable, str(Path(__file__).with_name("loopback_ui.py"))),
        *(f"--config={configuration}", f"--data-root={tmp_path / 'data'}", "--no-update-check"),
        *("webui", "--host=127.0.0.1", f"--port={port}", "--no-share-computer"),
    ]
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "A13N_HARNESS_UI_API_KEY": key,
        "A13N_OFFICIAL_MODELS_AUTO_UPDATE": "0",
    }
    http = httpx2.AsyncClient(
        base_url=f"http://127.0.0.1:{port}",
        headers={"Authorization": f"Bearer {key}"},
        timeout=PATIENCE_SECONDS,
        trust_env=False,
    )
    async with running(command, environment) as server, http:

        async def is_ready() -> bool:
            assert not server.ended
            with suppress(httpx2.ConnectError):
                return (await http.get("/readyz")).is_success
            return False

        # Its first start compiles some thousands of modules.
        await until(is_ready, 3 * PATIENCE_SECONDS)
        yield UI(http)
        assert not server.ended


async def test_pair_restart_and_revoke(ui: UI, volume: str) -> None:
    name = unique_name()

    def connect() -> AbstractAsyncContextManager[Server]:
        command = ["a13n-envd", "connect", ui.url, "--host", "ui"]
        return container(name, f"--volume={volume}:/var/lib/a13n-envd", command=command)

    async with connect() as first:
        shown = await first.line_with("Verification code: ")
        (challenge,) = await ui.get("/api/device-pairings")
        assert shown.endswith(challenge["verification_code"])
        assert await ui.get("/api/devices") == []

        approved = await ui.post(f"/api/device-pairings/{challenge['pairing_id']}/approve")
        device = f"/api/devices/{approved['id']}"
        await ui.wait_for_device(device, available=True)
        assert (await ui.get(device))["default_working_directory"] == "/workspace"
        docker("exec", "--user=sandbox", name, "mkdir", "/workspace/src", "/workspace/my notes")
        assert await ui.directories(device, "/workspace") == ["my notes", "src"]

        credential = docker("exec", name, "cat", "/var/lib/a13n-envd/instances/default/hosts/ui/credential")
        docker("stop", name)
        assert await first.exit_status() == 0
    await ui.wait_for_device(device, available=False)

    async with connect() as second:
        await ui.wait_for_device(device, available=True)
        assert await ui.get("/api/device-pairings") == []
        assert await ui.directories(device, "/home") == ["sandbox"]

        assert (await ui.post(f"{device}/revoke"))["registration"] == "revoked"
        assert await second.exit_status() == 1
        assert "pair again" in second.printed.lower()
        assert "Verification code" not in second.printed

    assert credential not in first.printed + second.printed
