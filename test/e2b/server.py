"""Runs `a13n-sandbox serve` with files of its own."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

CLI = Path(__file__).resolve().parents[2] / "bin" / "a13n-sandbox"
DRIVER = os.environ.get("SANDBOX_TEST_DRIVER", "native")
ON_CLUSTER = DRIVER == "kubernetes"
KEY = "e2b_" + "0123456789" * 4


class Server:
    """One that can be killed and started again at the same address."""

    def __init__(self, data: Path) -> None:
        self.environment = os.environ | {
            "XDG_DATA_HOME": str(data),
            "XDG_STATE_HOME": str(data / "state"),
            "XDG_CONFIG_HOME": str(data / "config"),
        }
        self.data = data
        self.address = "127.0.0.1:0"
        self.variables: dict[str, str] = {}

    def start(self) -> None:
        if ON_CLUSTER:  # Each server then has nothing of the last one's but its key, as a pod that is replaced has.
            files = tempfile.mkdtemp(dir=self.data)
            self.environment |= {"XDG_DATA_HOME": files, "XDG_STATE_HOME": files, "A13N_SANDBOX_API_KEY": KEY}
        self.process = subprocess.Popen(
            [CLI, "serve", "--listen", self.address, "--driver", DRIVER],
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        for _ in range(3):
            name, _, value = self.process.stdout.readline().removeprefix("export ").strip().partition("=")
            self.variables |= {name: value} if value else {"E2B_API_KEY": KEY}
        self.address = self.variables["E2B_API_URL"].removeprefix("http://")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.communicate()

    def cli(self, *arguments: str) -> str:
        return subprocess.run(
            [CLI, *arguments], env=self.environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def delete_all(self) -> None:
        if names := self.made():
            self.cli("delete", "--yes", *names)

    def made(self) -> list[str]:
        """Those of its own folder alone: an engine lists the user's other sandboxes too."""
        folders = Path(self.environment["XDG_DATA_HOME"]) / "a13n-sandbox" / "folders"
        rows = json.loads(self.cli("list", "--json"))
        served = [row for row in rows if row.get("made_by") == "api"]
        return [row["name"] for row in served if ON_CLUSTER or any(folders.glob(row["id"] + "-*"))]


def until(reached: Callable[[], object]) -> None:
    """The test's own timeout bounds the wait."""
    while not reached():
        time.sleep(0.05)
