"""The image under the flags and changes that people give it."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from a13n_envd_client.eip import v1 as eip

from host import open_host, refused
from targets import IMAGE, Image, docker, unique_name

pytestmark = pytest.mark.image

DERIVED = f"""
FROM {IMAGE}
RUN groupadd --gid 2001 agent && groupadd builders \\
 && useradd --uid 2000 --gid agent --groups builders --create-home agent \\
 && chown agent:agent /workspace \\
 && echo plans >/etc/for-builders && chown root:builders /etc/for-builders \\
 && echo keys >/etc/for-root && chmod 0640 /etc/for-builders /etc/for-root
ENV A13N_ENVD_EXECUTION_UID=2000 A13N_ENVD_EXECUTION_GID=2001
"""


@pytest.fixture(scope="module")
def derived_image() -> Iterator[str]:
    name = unique_name()
    docker("build", "--quiet", "--network=none", f"--tag={name}", "-", stdin=DERIVED)
    yield name
    docker("image", "rm", name)


async def test_a_volume_outlives_the_container(image: Image, volume: str) -> None:
    async with image.connect(f"--volume={volume}:/workspace") as device:
        host = await open_host(device)
        assert await host.output("stat -c %u:%g /workspace") == "1000:1000"
        await host.write("kept", "in the volume\n")
        await host.write("/home/sandbox/lost", "in the container\n")

    async with image.connect(f"--volume={volume}:/workspace") as device:
        host = await open_host(device)
        assert await host.read("kept") == "in the volume\n"
        with refused(eip.ErrorType.NOT_FOUND_OR_DENIED):
            await host.read("/home/sandbox/lost")


async def test_a_bind_mount_keeps_its_owner(image: Image, tmp_path: Path) -> None:
    notes = tmp_path / "notes"
    notes.write_text("mine\n")
    owner = (4321, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in (tmp_path, notes):
        os.chown(path, *owner)
        path.chmod(0o755)

    async with image.connect(f"--volume={tmp_path}:/workspace") as device:
        assert await (await open_host(device)).read("notes") == "mine\n"

    assert [(path.stat().st_uid, path.stat().st_gid) for path in (tmp_path, notes)] == [owner, owner]


async def test_without_full_control_only_files_are_left(image: Image) -> None:
    async with image.connect("--env=A13N_ENVD_FULL_CONTROL=false") as device:
        host = await open_host(device)
        for advertised in (device.descriptor.available_methods, host.session.descriptor.available_methods):
            assert [name for name in advertised if name.startswith(("shell.", "process.", "output."))] == []
        with refused(eip.ErrorType.UNSUPPORTED):
            await host.run("true")
        await host.write("note", "still works\n")
        assert await host.read("note") == "still works\n"


async def test_a_derived_image_runs_as_its_own_account(image: Image, derived_image: str) -> None:
    async with image.connect(image=derived_image) as device:
        host = await open_host(device)
        assert await host.output('echo "$(id -u):$(id -g) $USER $HOME"') == "2000:2001 agent /home/agent"
        await host.write("made", "")
        assert await host.output("stat -c %u:%g made") == "2000:2001"
        assert "password is required" in (await host.run("sudo -n true")).stderr


async def test_the_account_has_its_own_groups_and_none_of_roots(image: Image, derived_image: str) -> None:
    async with image.connect(image=derived_image) as device:
        host = await open_host(device)
        assert await host.output("id -Gn") == "agent builders"
        assert await host.output("cat /etc/for-builders") == "plans"
        assert await host.read("/etc/for-builders") == "plans\n"
        assert "Permission denied" in (await host.run("cat /etc/for-root")).stderr
        with refused(eip.ErrorType.DENIED):
            await host.read("/etc/for-root")


def test_user_1000_explains_its_failure() -> None:
    run = ["docker", "run", "--rm", "-i", "--network=none", "--user=1000", IMAGE]
    done = subprocess.run(run, input="", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "start as root" in done.stderr
    assert "without `docker run --user`" in done.stderr


@pytest.mark.parametrize("source", ["file", "variable"])
async def test_the_images_variables_beat_json(image: Image, tmp_path: Path, source: str) -> None:
    settings = json.dumps({"name": "from JSON", "full_control": False, "execution": {"uid": 0, "gid": 0}})
    if source == "file":
        (tmp_path / "envd.json").write_text(settings)
        flag, command = f"--volume={tmp_path}:/config:ro", ["a13n-envd", "--config", "/config/envd.json"]
    else:
        flag, command = f"--env=A13N_ENVD_CONFIG_JSON={settings}", []

    async with image.connect(flag, command=command) as device:
        assert device.descriptor.display_name == "from JSON"
        assert await (await open_host(device)).output("id -u") == "1000"


async def test_docker_run_overrides_the_images_variables(image: Image) -> None:
    async with image.connect("--env=A13N_ENVD_EXECUTION_UID=0", "--env=A13N_ENVD_EXECUTION_GID=0") as device:
        assert await (await open_host(device)).output("id -u") == "0"
