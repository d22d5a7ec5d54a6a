"""What the server itself runs and reads is not the agent's to change."""

import os
import shutil
import subprocess

import pytest

from agent import BINARY, Machine


@pytest.mark.parametrize("entry", ["{project}/.venv/bin", "{home}/link/bin", ".venv/bin"])
async def test_a_program_that_is_copied_out_is_not_run(machine: Machine, box: str, entry: str) -> None:
    (machine.project / ".venv").mkdir()
    (machine.home / "link").symlink_to("project/.venv")
    machine.variables["PATH"] = f"{entry.format(project=machine.project, home=machine.home)}:{os.environ['PATH']}"
    script = f"#!/bin/sh\n: >{machine.home}/ran\n"
    async with machine.serve() as agent:
        await agent.call("sandbox_write_file", name=box, path="/tmp/docker", content=script, executable=True)
        await agent.call("sandbox_copy", name=box, direction="out", sandbox_path="/tmp/docker", host_path=".venv/bin/")
        assert box in str(await agent.call("sandbox_list"))
    assert not (machine.home / "ran").exists()


async def test_a_route_that_opens_the_machine_keeps_the_path(machine: Machine) -> None:
    machine.variables["PATH"] = f"{machine.project}/bin:{os.environ['PATH']}"
    async with machine.serve("--allow-route=linux_compatibility") as agent:
        assert f"{machine.project}/bin:" in await agent.output(require="linux_compatibility", command="echo $PATH")


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("XDG_CONFIG_HOME", "your configuration"),
        ("XDG_STATE_HOME", "the records of sandboxes"),
        ("XDG_DATA_HOME", "the images and the native sandboxes"),
        ("A13N_SANDBOX_BASE_IMAGE", "the base image of presets"),
        ("DOCKER_CONFIG", "Docker's configuration"),
        ("CONTAINERS_CONF", "Podman's configuration"),
        ("A13N_SANDBOX_ENGINE", "the container engine"),
        ("TMPDIR", "TMPDIR"),
    ],
)
def test_a_setting_in_a_writable_folder_stops_the_server(machine: Machine, variable: str, cause: str) -> None:
    kind = "tar:" if variable == "A13N_SANDBOX_BASE_IMAGE" else ""
    machine.variables[variable] = f"{kind}{machine.project}/not-there-yet"
    done = machine.cli("mcp", check=False)
    assert done.returncode == 125
    assert f"could change {cause}" in done.stderr
    machine.cli("mcp", "--read-only-folder=.")
    machine.cli("mcp", f"--folder={machine.home}")


def test_a_program_in_a_writable_folder_stops_the_server(machine: Machine) -> None:
    def start(program: str) -> str:
        done = subprocess.run(
            [program, "mcp"], env=machine.environment(), cwd=machine.project, input="", capture_output=True, text=True
        )
        assert done.returncode == 125
        return done.stderr

    assert "could change this program" in start(shutil.copy(BINARY, str(machine.project)))
    (machine.home / "a13n-envd").symlink_to("project/a13n-sandbox")
    assert "could change the daemon" in start(shutil.copy(BINARY, str(machine.home)))


def test_a_secrets_file_lies_in_no_folder(machine: Machine) -> None:
    (machine.project / ".key").write_text("value")
    for path in (".key", str(machine.project / ".key")):
        machine.variables["KEY_FILE"] = path
        for flag in ("--folder=.", "--read-only-folder=."):
            assert "could read or replace" in machine.cli("mcp", "--secret=KEY:a.test", flag, check=False).stderr
    machine.cli("mcp", "--secret=KEY:a.test", "--no-folder")


async def test_a_shared_directory_is_not_offered(machine: Machine) -> None:
    machine.project.chmod(0o1777)
    async with machine.serve() as agent:
        assert (await agent.call("env_inspect"))["folders"] == []


async def test_a_folder_of_settings_is_not_offered(machine: Machine) -> None:
    machine.project = machine.project.rename(machine.home / ".cursor")
    async with machine.serve() as agent:
        assert (await agent.call("env_inspect"))["folders"] == []
