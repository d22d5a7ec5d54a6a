"""`a13n-harness-ui environment check` finds its local profiles ready with our daemon."""

import json
import os
import subprocess
import sys
from pathlib import Path

import a13n_envd_client
import pytest

from carriers import PATIENCE_SECONDS
from targets import DAEMON
from test_pairing import CONFIGURATION


def check(home: Path, profile: str, version: str) -> subprocess.CompletedProcess[str]:
    configuration, project = home / "a13n-harness-ui.yaml", home / "project"
    # Without an executable, it would download a daemon of its own.
    configuration.write_text(f"{CONFIGURATION}envd:\n  executable: {json.dumps(str(DAEMON))}\n")
    project.mkdir()
    command = [
        *(sys.executable, str(Path(__file__).with_name("loopback_ui.py"))),
        *(f"--config={configuration}", f"--data-root={home / 'data'}", "--no-update-check"),
        *("environment", "check", f"--profile={profile}", "--format=json"),
    ]
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "A13N_OFFICIAL_MODELS_AUTO_UPDATE": "0",
        "ENVD_REPORT_VERSION": version,
    }
    # Its first start compiles some thousands of modules.
    patience = 3 * PATIENCE_SECONDS
    return subprocess.run(
        command, env=environment, cwd=project, capture_output=True, text=True, timeout=patience, check=False
    )


@pytest.mark.parametrize("profile", ["environment-envd", "environment-sandbox"])
def test_the_profile_is_ready(tmp_path: Path, profile: str) -> None:
    result = check(tmp_path, profile, a13n_envd_client.__version__)
    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout)["ready"] is True


def test_it_is_our_daemon_that_is_checked(tmp_path: Path) -> None:
    result = check(tmp_path, "environment-sandbox", "0.0.1")
    assert json.loads(result.stdout)["ready"] is False
