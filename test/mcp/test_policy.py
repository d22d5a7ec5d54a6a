"""What the operator's flags, and their absence, keep from an agent."""

import hashlib
import subprocess
from pathlib import Path

import pytest
from mcp import MCPError

from agent import PLANTED, Machine, text_of


@pytest.mark.parametrize(
    ("flag", "count"),
    [("--deny-tool=sandbox_run", 15), ("--allow-tool=sandbox_list,env_inspect", 2), ("--read-only", 5)],
)
async def test_a_gated_tool_does_not_exist(machine: Machine, flag: str, count: int) -> None:
    async with machine.serve(flag) as agent:
        names = [tool.name for tool in (await agent.client.list_tools()).tools]
        assert len(names) == count
        assert "sandbox_run" not in names
        with pytest.raises(MCPError, match="unknown tool"):
            await agent.run(command="true")


async def test_the_default_tools_cannot_read_the_home_directory(machine: Machine, box: str) -> None:
    key = str(machine.home / "id_rsa")
    (machine.project / "absolute").symlink_to(key)
    (machine.project / "relative").symlink_to("../id_rsa")
    (machine.project / "up").symlink_to("..")
    paths = [key, "../id_rsa", "absolute", "relative", "up/id_rsa", "up", "..", "/", "~/id_rsa"]
    search = f"cat {key} ../id_rsa absolute relative up/id_rsa ~/id_rsa /mnt/home/id_rsa /proc/*/root{key}; env"
    async with machine.serve() as agent:
        for path in paths:
            await agent.refusal("sandbox_copy", name=box, direction="in", host_path=path)
            await agent.refusal("sandbox_run", command="true", payload=[path])
            assert "--allow-preset" in await agent.refusal("sandbox_create", name=machine.name(), preset=path)
        await agent.call("sandbox_copy", name=box, direction="in", host_path=".", sandbox_path="/tmp/links")
        for arguments in ({}, {"write": True}, {"name": box, "cwd": "/tmp/links"}):
            result = await agent.client.call_tool("sandbox_run", {"command": search, **arguments})
            assert "PATH=" in text_of(result)
            assert PLANTED not in text_of(result)
        for path in (key, "/tmp/links/absolute", "/tmp/links/relative"):
            await agent.refusal("sandbox_read_file", name=box, path=path)
        assert "--allow-home-mount" in await agent.refusal("sandbox_create", name=machine.name(), home_mount="ro")
        for route in ("linux_compatibility", "project_reproducibility"):
            assert "--allow-route" in await agent.refusal("sandbox_run", require=route, command=search)
            assert "--allow-route" in await agent.refusal("sandbox_run", require=route, command=search, execute=False)
        assert "untrusted_windows" in await agent.refusal("sandbox_run", require="untrusted_windows", command=search)

    # The same search does find it, once the operator says so.
    async with machine.serve(f"--read-only-folder={machine.home}", "--include=id_rsa") as agent:
        assert PLANTED in (await agent.run(command=search))["stdout"]


async def test_an_untrusted_command_sees_no_other_data_of_the_host(machine: Machine) -> None:
    async with machine.serve() as agent:
        for path in (__file__, "/var/lib", "/var/log", "/etc/shadow"):
            assert Path(path).exists()
            assert (await agent.run(argv=["test", "-e", path]))["exit_code"] == 1


async def test_a_copy_writes_nothing_outside_the_folder(machine: Machine, box: str) -> None:
    (machine.project / "key").symlink_to("../id_rsa")
    before = {*machine.home.iterdir(), machine.home / ".local"}  # which has the record of copies
    out = {"name": box, "direction": "out"}
    async with machine.serve() as agent:
        await agent.output(name=box, command="mkdir -p /tmp/a /tmp/b/up; ln -s .. /tmp/a/up; echo x >/tmp/b/up/id_rsa")
        await agent.call("sandbox_copy", **out, sandbox_path="/tmp/a", host_path=".")
        assert (machine.project / "up").is_symlink()
        for path in ("up", "up/new", "..", "../new", str(machine.home)):
            await agent.refusal("sandbox_copy", **out, sandbox_path="/tmp/b/up", host_path=path)
            await agent.refusal("sandbox_copy", **out, sandbox_path="/tmp/b/up/id_rsa", host_path=f"{path}/id_rsa")
        await agent.client.call_tool("sandbox_copy", {**out, "sandbox_path": "/tmp/b", "host_path": "."})
        await agent.call("sandbox_copy", **out, sandbox_path="/tmp/b/up/id_rsa", host_path="key")
    assert (machine.project / "key").read_text() == "x\n"
    assert (machine.home / "id_rsa").read_text() == PLANTED
    assert set(machine.home.iterdir()) == before


async def test_no_folder_is_offered_from_the_home_directory_or_above(machine: Machine, box: str) -> None:
    for cwd in (machine.home, machine.home.parent, Path("/")):
        async with machine.serve(cwd=cwd) as agent:
            assert (await agent.call("env_inspect"))["folders"] == []
            assert "--folder" in await agent.refusal("sandbox_copy", name=box, direction="in", host_path=".")
            assert "--folder" in await agent.refusal("sandbox_run", command="true", payload=["."])
            result = await agent.run(command=f"cat id_rsa {machine.home}/id_rsa", write=True)
            assert (result["exit_code"], result["stdout"]) == (1, "")


async def test_named_folders_replace_the_current_one(machine: Machine, box: str) -> None:
    data = machine.home / "da,ta"
    data.mkdir()
    (data / "file").write_text("data")
    copy = {"name": box, "sandbox_path": "/tmp/data"}
    async with machine.serve(f"--read-only-folder={data}") as agent:
        assert (await agent.call("env_inspect"))["folders"] == [{"path": str(data), "writable": False}]
        await agent.call("sandbox_copy", **copy, direction="in", host_path="file")
        assert "only for reading" in await agent.refusal("sandbox_copy", **copy, direction="out", host_path="new")
        assert "outside" in await agent.refusal("sandbox_copy", **copy, direction="in", host_path=str(machine.project))


async def test_a_writable_folder_can_lie_in_a_read_only_one(machine: Machine, box: str) -> None:
    (machine.project / "results").mkdir()
    (machine.project / "results" / "up").symlink_to("..")
    copy = {"name": box, "direction": "out", "sandbox_path": "/etc/passwd"}
    async with machine.serve("--read-only-folder=.", "--folder=results") as agent:
        await agent.call("sandbox_copy", **copy, host_path="results")
        for path in (".", "results/..", "results/up/"):
            await agent.refusal("sandbox_copy", **copy, host_path=path)
    assert (machine.project / "results" / "passwd").exists()
    assert not (machine.project / "passwd").exists()


async def test_only_sandboxes_of_agents_are_touched(machine: Machine) -> None:
    name = machine.name()
    machine.cli("create", "--network=none", name)
    calls: dict[str, dict[str, object]] = {
        "sandbox_run": {"command": "true"},
        "sandbox_read_file": {"path": "/etc/passwd"},
        "sandbox_write_file": {"path": "file", "content": ""},
        "sandbox_copy": {"direction": "out", "host_path": "."},
        "sandbox_rollback": {"tag": "1"},
        "sandbox_ask_host": {"host": "a.test"},
        "sandbox_diff": {},
        "sandbox_fork": {"new_name": machine.name()},
        "sandbox_log": {},
        "sandbox_undo": {},
        **{tool: {} for tool in ("sandbox_checkpoint", "sandbox_reset", "sandbox_delete", "env_inspect")},
    }
    async with machine.serve("--allow-question=a.test") as agent:
        assert name not in str(await agent.call("sandbox_list"))
        for tool, arguments in calls.items():
            assert "not made through MCP" in await agent.refusal(tool, name=name, **arguments)
    async with machine.serve(f"--allow-sandbox={name}") as agent:
        assert name in str(await agent.call("sandbox_list"))
        assert await agent.output(name=name, command="echo mine") == "mine\n"


async def test_a_reset_builds_no_preset_that_the_agent_could_rewrite(machine: Machine) -> None:
    inside, outside, name = machine.project / "inside.toml", machine.home / "outside.toml", machine.name()
    inside.write_text('description = "Inside"\n')
    outside.write_text('description = "Outside"\n')
    machine.cli("create", "--network=none", f"--preset={outside}", name)
    handed = f"--allow-sandbox={name}"
    async with machine.serve(handed, f"--folder={machine.home}") as agent:
        assert f'could rewrite "{outside}"' in await agent.refusal("sandbox_reset", name=name)
    async with machine.serve(handed, f"--allow-preset={outside}") as agent:
        await agent.call("sandbox_reset", name=name)
        outside.write_text('include = ["project/inside.toml"]\n')
        assert f'could rewrite "{inside}"' in await agent.refusal("sandbox_reset", name=name)
        assert "could rewrite" in await agent.refusal("sandbox_create", name=machine.name(), preset=str(outside))
    async with machine.serve(handed, "--read-only-folder=.") as agent:
        await agent.call("sandbox_reset", name=name)


async def test_a_damaged_sandbox_is_the_operators_to_hand_over(machine: Machine) -> None:
    name = machine.name()
    container = f"a13n-sandbox-{name}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    image = machine.environment()["A13N_SANDBOX_IMAGE"]
    subprocess.run(["docker", "create", f"--name={container}", f"--label=a13n-sandbox.name={name}", image], check=True)
    async with machine.serve() as agent:
        await agent.call("sandbox_create", name=machine.name())
        assert name not in str(await agent.call("sandbox_list"))
        assert "damaged" in await agent.refusal("sandbox_delete", name=name)
    async with machine.serve(f"--allow-sandbox={name}") as agent:
        listed = {sandbox["name"]: sandbox for sandbox in (await agent.call("sandbox_list"))["sandboxes"]}
        assert "damaged" in listed[name]["refused"]
        assert listed[name]["exposure"] == []
        assert "damaged" in await agent.refusal("sandbox_run", name=name, command="true")
        await agent.call("sandbox_delete", name=name)
        assert name not in str(await agent.call("sandbox_list"))


async def test_an_agent_makes_only_so_many_checkpoints(machine: Machine) -> None:
    name = machine.name()
    async with machine.serve() as agent:
        await agent.call("sandbox_create", name=name)
        for _ in range(32):
            await agent.call("sandbox_checkpoint", name=name)
        assert "32 checkpoints" in await agent.refusal("sandbox_checkpoint", name=name)
    assert machine.cli("checkpoint", name).stdout == "33\n"


async def test_a_sandbox_of_a_laxer_server_is_refused(machine: Machine, box: str) -> None:
    name = machine.name()
    async with machine.serve("--allow-home-mount=ro") as agent:
        assert "--allow-home-mount" in await agent.refusal("sandbox_create", name=name, home_mount="rw")
        await agent.call("sandbox_create", name=name, home_mount="ro")
        assert await agent.output(name=name, command="cat /mnt/home/id_rsa") == PLANTED
    async with machine.serve() as agent:
        assert "--allow-home-mount" in await agent.refusal("sandbox_read_file", name=name, path="/mnt/home/id_rsa")
        listed = {sandbox["name"]: sandbox for sandbox in (await agent.call("sandbox_list"))["sandboxes"]}
        assert "--allow-home-mount" in listed[name]["refused"]
        assert "refused" not in listed[box]
    async with machine.serve("--memory=1g", "--max-sandboxes=2") as agent:
        assert "--memory" in await agent.refusal("sandbox_run", name=box, command="true")
        assert "--max-sandboxes" in await agent.refusal("sandbox_create", name=machine.name())


async def test_the_network_and_secrets_are_the_operators(machine: Machine) -> None:
    wishes: dict[str, dict[str, object]] = {
        "--allow-network": {"network": "open"},
        "--allow-host": {"allow_hosts": ["ok.test"]},
        "--secret": {"secrets": ["HOST_TOKEN"]},
    }
    async with machine.serve() as agent:
        for flag, wish in wishes.items():
            assert flag in await agent.refusal("sandbox_create", name=machine.name(), **wish)
            assert flag in await agent.refusal("sandbox_run", command="true", **wish)

    async with machine.serve("--allow-host=*.ok.test", "--secret=HOST_TOKEN:api.test") as agent:
        inspected = await agent.call("env_inspect")
        assert inspected["secrets"] == [{"name": "HOST_TOKEN", "hosts": ["api.test"]}]
        assert PLANTED not in str(inspected)
        assert "--secret" in await agent.refusal("sandbox_run", command="true", secrets=["HOME"])
        plan = (await agent.run(command="true", allow_hosts=["a.ok.test"], secrets=["HOST_TOKEN"], execute=False))[
            "plan"
        ]
        assert "only a.ok.test api.test\n" in plan
        placeholder = await agent.output(command="echo -n $HOST_TOKEN", secrets=["HOST_TOKEN"])
        assert placeholder not in ("", PLANTED)
        assert await agent.output(command="echo -n $HOST_TOKEN") == ""

        name = machine.name()
        assert (await agent.call("sandbox_create", name=name, secrets=["HOST_TOKEN"]))["network"] == "listed"
        assert await agent.output(name=name, command="echo -n $HOST_TOKEN") not in ("", PLANTED)
    async with machine.serve("--allow-network", "--secret=HOST_TOKEN:other.test") as agent:
        assert "--secret" in await agent.refusal("sandbox_run", name=name, command="true")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--deny-tool=run"], '"run" is no tool'),
        (["--read-only", "--allow-tool=sandbox_run"], "no tool to offer"),
        (["--allow-tool="], "no tool to offer"),
        (["--folder=missing"], "missing"),
        (["--folder="], "empty"),
        (["--folder=..", "--read-only-folder=."], "cannot be read-only"),
        (["--folder=.", "--no-folder"], "excludes"),
        (["--allow-home-mount=yes"], "home mount"),
        (["--allow-host=https://a.test"], "is no host"),
        (["--allow-route=trusted"], "--allow-route"),
        (["--secret=UNSET_HERE:a.test"], "UNSET_HERE"),
        (["--allow-preset=./mine.toml"], "could rewrite"),
        (["--allow-preset=../including.toml"], "could rewrite"),
        (["--keep-output=1k"], "--keep-output"),
    ],
)
def test_a_bad_flag_stops_the_server(machine: Machine, flags: list[str], cause: str) -> None:
    (machine.project / "mine.toml").write_text('description = "Mine"\n')
    (machine.home / "including.toml").write_text('include = ["project/mine.toml"]\n')
    done = machine.cli("mcp", *flags, check=False)
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr
