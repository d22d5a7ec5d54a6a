"""Every tool, in the order in which an agent would use them."""

import asyncio
import base64
import subprocess

import pytest

from agent import Machine

READ_ONLY = {"sandbox_list", "sandbox_diff", "sandbox_log", "sandbox_read_file", "env_inspect"}
ADDITIVE = {"sandbox_create", "sandbox_fork", "sandbox_checkpoint", "sandbox_ask_host"}
DESTRUCTIVE = {f"sandbox_{verb}" for verb in ("run", "copy", "reset", "delete", "rollback", "undo", "write_file")}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_each_tool_has_schemas_and_annotations(machine: Machine, mode: str) -> None:
    async with machine.serve(mode=mode) as agent:
        tools = (await agent.client.list_tools()).tools
    assert {tool.name for tool in tools} == READ_ONLY | ADDITIVE | DESTRUCTIVE
    for tool in tools:
        assert tool.description
        assert tool.annotations
        assert tool.annotations.read_only_hint is (tool.name in READ_ONLY)
        assert tool.annotations.destructive_hint is (tool.name in DESTRUCTIVE)
        assert tool.output_schema
        assert tool.output_schema["properties"]
        for argument in tool.input_schema.get("properties", {}).values():
            assert argument["description"]
            assert isinstance(argument["type"], str)


async def test_a_sandbox_from_creation_to_deletion(machine: Machine) -> None:
    name = machine.name(" it's \"-$(id)")
    (machine.project / "-a b.txt").write_text("one\n")
    async with machine.serve() as agent:
        made = await agent.call("sandbox_create", name=name, memory_mib=256)
        assert (made["network"], made["home_mount"], made["memory_mib"]) == ("none", "none", 256)
        assert "home: not mounted" in made["exposure"]
        driver, reason = made["exposure"][-1].split(", since ")
        assert (driver, bool(reason)) == ("driver: container", True)
        made["exposure"][-1] = driver
        assert made in (await agent.call("sandbox_list"))["sandboxes"]
        assert "exists" in await agent.refusal("sandbox_create", name=name)

        copied = await agent.call("sandbox_copy", name=name, direction="in", host_path=".")
        assert (copied["files"], copied["bytes"], copied["sandbox_path"]) == (1, 4, "/workspace")
        await agent.call("sandbox_write_file", name=name, path="-a b.txt", content="two\n", append=True)
        assert (await agent.call("sandbox_checkpoint", name=name, tag="good"))["tag"] == "good"
        assert (await agent.call("sandbox_checkpoint", name=name))["tag"] == "1"
        inspected = await agent.call("env_inspect", name=name)
        assert [checkpoint["tag"] for checkpoint in inspected["checkpoints"]] == ["good", "1"]

        await agent.output(name=name, command="rm ./-a*; sudo rm /usr/bin/cat")
        assert "good" in await agent.refusal("sandbox_rollback", name=name, tag="missing")
        await agent.call("sandbox_rollback", name=name, tag="good")
        assert await agent.output(name=name, argv=["cat", "--", "-a b.txt"]) == "one\ntwo\n"
        assert (await agent.call("sandbox_read_file", name=name, path="-a b.txt"))["content"] == "one\ntwo\n"
        await agent.call("sandbox_copy", name=name, direction="out", host_path="new/results")
        assert (machine.project / "new/results/-a b.txt").read_text() == "one\ntwo\n"

        await agent.call("sandbox_reset", name=name)
        assert await agent.output(name=name, command="ls -A") == ""
        assert await agent.call("sandbox_delete", name=name) == {"deleted": name}
        assert name not in [sandbox["name"] for sandbox in (await agent.call("sandbox_list"))["sandboxes"]]
        assert "no sandbox" in await agent.refusal("sandbox_run", name=name, command="true")


async def test_a_sandbox_that_changes_behind_the_servers_back(machine: Machine) -> None:
    name = machine.name()
    async with machine.serve() as agent:

        async def tally() -> int:
            return int(await agent.output(name=name, command="echo hit >>tally; wc -l <tally"))

        await agent.call("sandbox_create", name=name)
        assert await tally() == 1
        machine.cli("checkpoint", name, "one")
        job = (await agent.run(name=name, command="echo started; sleep 621", background=True))["job"]
        container = docker("ps", "--quiet", f"--filter=label=a13n-sandbox.name={name}")
        docker("restart", container)
        assert await tally() == 2
        assert "not run again" in await agent.refusal("sandbox_run", job=job, wait_seconds=100)
        docker("stop", container)
        assert await tally() == 3
        machine.cli("rollback", "--yes", name, "one")
        assert await tally() == 2
        machine.cli("reset", "--yes", name)
        assert sorted(await asyncio.gather(tally(), tally()))[1] == 2
        await agent.client.call_tool("sandbox_run", {"name": name, "command": "kill -9 $PPID; sleep 622"})
        assert await tally() == 3

        machine.cli("delete", "--yes", name)
        machine.cli("create", "--network=none", name)
        assert "not made through MCP" in await agent.refusal("sandbox_run", name=name, command="true")


async def test_the_build_of_an_allowed_preset_shows_as_progress(machine: Machine) -> None:
    name, preset = machine.name(), machine.home / "mine.toml"
    preset.write_text(f'script = "echo {name} | tr a-z A-Z | tee /etc/built; sleep 2"\n')
    messages = []

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        messages.append(message)

    async with machine.serve(f"--allow-preset={preset}") as agent:
        assert str(preset) in [preset["name"] for preset in (await agent.call("env_inspect"))["presets"]]
        arguments = {"name": name, "preset": str(preset)}
        await agent.client.call_tool("sandbox_create", arguments, progress_callback=on_progress)
        image = docker("ps", "--format={{.Image}}", f"--filter=label=a13n-sandbox.name={name}")
        assert await agent.output(name=name, command="cat /etc/built") == name.upper() + "\n"
        await agent.call("sandbox_delete", name=name)
    docker("rmi", image)
    assert name.upper() in messages


def docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout.strip()


async def test_a_file_is_read_in_parts_and_by_line(machine: Machine, box: str) -> None:
    content = "".join(f"{n} €\n" for n in range(1, 200_001))
    file = {"name": box, "path": "/tmp/parts/of/file"}
    async with machine.serve() as agent:
        await agent.call("sandbox_write_file", **file, content=content)
        page = await agent.call("sandbox_read_file", **file, max_bytes=100_001)
        read = page["content"]
        while "next_offset" in page:
            page = await agent.call("sandbox_read_file", **file, offset=page["next_offset"], max_bytes=100_001)
            read += page["content"]
        assert read == content
        page = await agent.call("sandbox_read_file", **file, line=199_998, lines=2)
        assert page["content"] == "199998 €\n199999 €\n"
        assert "ends before" in await agent.refusal("sandbox_read_file", **file, line=300_000)
        assert "missing" in await agent.refusal("sandbox_read_file", name=box, path="missing")
        page = await agent.call("sandbox_read_file", name=box, path="/proc/version", offset=1)
        assert page["content"].startswith("inux")


async def test_a_file_keeps_its_bytes(machine: Machine, box: str) -> None:
    file = {"name": box, "path": "/tmp/bytes"}
    encoded = base64.b64encode(bytes(range(256))).decode()
    async with machine.serve() as agent:
        await agent.call("sandbox_write_file", **file, content=encoded, encoding="base64")
        assert (await agent.call("sandbox_read_file", **file, encoding="base64"))["content"] == encoded
        assert (await agent.call("sandbox_read_file", **file))["content"].endswith(r"\xfe\xff")
        assert "not base64" in await agent.refusal("sandbox_write_file", **file, content="?", encoding="base64")
        assert "a directory" in await agent.refusal("sandbox_write_file", name=box, path="new/", content="")
        await agent.call("sandbox_write_file", **file, content="")
        assert (await agent.call("sandbox_read_file", **file))["content"] == ""
        await agent.call("sandbox_write_file", **file, content="#!/bin/sh\necho ran", executable=True)
        assert await agent.output(name=box, argv=[file["path"]]) == "ran\n"


async def test_an_edit_changes_nothing_else(machine: Machine, box: str) -> None:
    file = {"name": box, "path": "/tmp/c.ini"}
    async with machine.serve() as agent:
        await agent.output(name=box, command=r"printf 'k=1\r\nm=2\r\nz=3' >/tmp/c.ini")
        await agent.call("sandbox_write_file", **file, old_text="m=2", content="m=9")
        assert "more than once" in await agent.refusal("sandbox_write_file", **file, old_text="=", content=":")
        assert "empty" in await agent.refusal("sandbox_write_file", **file, old_text="", content=":")
        assert (await agent.call("sandbox_read_file", **file))["content"] == "k=1\r\nm=9\r\nz=3"

        await asyncio.gather(*(agent.call("sandbox_write_file", **file, old_text=k, content=k.upper()) for k in "kmz"))
        assert (await agent.call("sandbox_read_file", **file))["content"] == "K=1\r\nM=9\r\nZ=3"


async def test_one_file_is_copied_into_a_directory_or_under_a_name(machine: Machine, box: str) -> None:
    script = machine.project / "run.sh"
    script.write_text("#!/bin/sh\necho ran")
    script.chmod(0o755)
    async with machine.serve() as agent:
        for destination, copy in {"/tmp": "/tmp/run.sh", "/tmp/a/": "/tmp/a/run.sh", "/tmp/b/c": "/tmp/b/c"}.items():
            copied = await agent.call(
                "sandbox_copy", name=box, direction="in", host_path=str(script), sandbox_path=destination
            )
            assert copied["sandbox_path"] == copy
            assert await agent.output(name=box, argv=[copy]) == "ran\n"
        for destination, copy in {".": "c", "d/": "d/c", "e/f": "e/f"}.items():
            await agent.call("sandbox_copy", name=box, direction="out", host_path=destination, sandbox_path="/tmp/b/c")
            assert (machine.project / copy).read_text() == script.read_text()
