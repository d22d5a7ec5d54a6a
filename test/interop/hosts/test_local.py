"""The local provider of a13n-harness launches the daemon and works through it."""

import os
from pathlib import Path

import a13n_envd_client
import pytest
from a13n_harness.environment.errors import EnvironmentProviderError
from a13n_harness.providers.environment.local_envd.configuration import LocalEnvdLaunchConfiguration
from a13n_harness.providers.environment.local_envd.provider import LOCAL_ENVD
from a13n_harness.providers.environment.local_envd.runtime import (
    LocalEnvdProviderRuntime,
    TemporaryLocalEnvdRuntimeAllocator,
    resolve_a13n_envd_executable,
)

from targets import DAEMON
from work import run, work


def local_runtime(workspace: Path, **settings: object) -> LocalEnvdProviderRuntime:
    return LocalEnvdProviderRuntime(
        executable=resolve_a13n_envd_executable(),
        allocate_private_runtime=TemporaryLocalEnvdRuntimeAllocator(),
        configuration=LocalEnvdLaunchConfiguration(default_working_directory=workspace, **settings),
    )


@pytest.fixture(autouse=True)
def choose_our_daemon(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("A13N_ENVD_EXECUTABLE", str(DAEMON))
    monkeypatch.setenv("ENVD_REPORT_VERSION", a13n_envd_client.__version__)


async def test_it_works_and_leaves_no_process(tmp_path: Path) -> None:
    async with local_runtime(tmp_path, full_control=True) as runtime:
        async with await LOCAL_ENVD.execution_connector({}, runtime=runtime).open() as execution:
            await work(execution, str(tmp_path))
            _, worker = await run(execution, "echo $PPID")
            _, daemon = await run(execution, f"ps -o ppid= -p {int(worker)}")
        assert Path(f"/proc/{int(daemon)}").exists()

    assert "$1 + $2" in (tmp_path / "project/add.sh").read_text()
    for pid in (worker, daemon):
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


async def test_its_launch_settings_take_effect(tmp_path: Path) -> None:
    shell = {"profile_id": "default", "executable": "/bin/sh", "fixed_arguments": ["-c"]}
    runtime = local_runtime(
        tmp_path,
        execution={"allow_sudo": False},
        monitoring={"filesystems": {"workspace": tmp_path}},
        trusted_executable_roots=["/usr/bin"],
        shell_profiles=[shell],
    )
    async with runtime, await LOCAL_ENVD.execution_connector({}, runtime=runtime).open() as execution:
        assert await run(execution, "grep NoNewPrivs /proc/self/status") == (0, b"NoNewPrivs:\t1\n")
        assert (await (await runtime.acquire_device()).metrics()).device_id == runtime.device_id


async def test_it_refuses_the_daemons_own_version(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("ENVD_REPORT_VERSION")
    async with local_runtime(tmp_path) as runtime:
        with pytest.raises(EnvironmentProviderError, match="does not match a13n-envd-client"):
            await runtime.acquire_device()
