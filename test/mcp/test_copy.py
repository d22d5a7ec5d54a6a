"""What an agent can and cannot write to the user's project."""

import subprocess

from agent import Machine, unique_name


async def test_an_agent_cannot_plant_what_tools_run(machine: Machine, box: str) -> None:
    subprocess.run(["git", "init", "--quiet", str(machine.project)], check=True)
    (machine.project / ".git" / "hooks" / "pre-push").symlink_to("../../check")
    config = (machine.project / ".git" / "config").read_text()
    inside = f"/tmp/{unique_name()}"
    out = {"name": box, "direction": "out"}
    async with machine.serve() as agent:
        await agent.output(
            name=box,
            command=f"""mkdir -p {inside}/.git/hooks {inside}/.claude; cd {inside}
            ln -s .git/hooks door; ln -s .claude other
            touch Makefile check .git/config .git/hooks/pre-commit .mcp.json .claude/settings.json""",
        )
        copied = await agent.call("sandbox_copy", **out, sandbox_path=inside, host_path=".")
        assert ".claude, .mcp.json, check" in copied["notes"][0]
        for path in (".git/hooks/pre-commit", ".MCP.json", "a/../.claude/", "door/pre-commit", "other/", "check"):
            refusal = await agent.refusal("sandbox_copy", **out, sandbox_path=f"{inside}/Makefile", host_path=path)
            assert "held back" in refusal
    assert {path.name for path in machine.project.iterdir()} == {".git", "Makefile", "door", "other"}
    assert not (machine.project / ".git" / "hooks" / "pre-commit").exists()
    assert (machine.project / ".git" / "config").read_text() == config


async def test_an_agent_cannot_replace_the_users_changes(machine: Machine, box: str) -> None:
    file = machine.project / "file"
    file.write_text("first\n")
    copy = {"name": box, "sandbox_path": f"/tmp/{unique_name()}", "host_path": "."}
    edit = {"name": box, "cwd": copy["sandbox_path"], "command": "echo agent >>file"}
    async with machine.serve() as agent:
        await agent.call("sandbox_copy", **copy, direction="in")
        file.write_text("user\n")
        await agent.output(**edit)
        assert "made here: file" in await agent.refusal("sandbox_copy", **copy, direction="out")
        assert file.read_text() == "user\n"
        await agent.call("sandbox_copy", **copy, direction="in")
        await agent.output(**edit)
        await agent.call("sandbox_copy", **copy, direction="out")
    assert file.read_text() == "user\nagent\n"


async def test_a_copy_out_has_a_cap(machine: Machine, box: str) -> None:
    inside = f"/tmp/{unique_name()}"
    async with machine.serve("--max-copy=1m") as agent:
        await agent.output(name=box, command=f"mkdir {inside}; cd {inside}; touch a; truncate -s 1T b")
        refusal = await agent.refusal("sandbox_copy", name=box, direction="out", sandbox_path=inside, host_path=".")
        await agent.output(name=box, command=f"rm -r {inside}")
    assert "--max-copy" in refusal
    assert not list(machine.project.iterdir())
