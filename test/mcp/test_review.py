"""What an agent sees of its changes, and may write back."""

from agent import Machine, text_of


async def test_changes_are_shown_and_applied_only_as_the_operator_allows(machine: Machine) -> None:
    name, project = machine.name(), machine.project
    (project / ".claude").mkdir()
    for file in ("edited", "deleted", ".claude/settings.json"):
        (project / file).write_text(f"{file}\n")
    async with machine.serve() as agent:
        assert "sandbox_apply" not in [tool.name for tool in (await agent.client.list_tools()).tools]
        await agent.call("sandbox_create", name=name)
        assert "sandbox_copy" in await agent.refusal("sandbox_diff", name=name)
        await agent.call("sandbox_copy", name=name, direction="in", host_path=".")
        assert (await agent.call("sandbox_diff", name=name))["files"] == []
        await agent.output(name=name, command="echo more >>edited; rm deleted; echo {} >.mcp.json")
        shown = text_of(await agent.client.call_tool("sandbox_diff", {"name": name}))
        assert "deleted deleted" in shown
        assert " edited\n+more\n" in shown

    async with machine.serve("--allow-apply", "--read-only-folder=.") as agent:
        assert "only for reading" in await agent.refusal("sandbox_apply", name=name)
    async with machine.serve("--allow-apply") as agent:
        applied = await agent.call("sandbox_apply", name=name, paths=[".", ".mcp.json"])
        assert applied["held"] == [{"path": ".mcp.json", "hold": "run_unasked"}]
        assert sorted(path.name for path in project.iterdir()) == [".claude", "edited"]
        assert (project / "edited").read_text() == "edited\nmore\n"

        # A guarded folder stays so when it is the whole workspace.
        await agent.call("sandbox_reset", name=name)
        await agent.call("sandbox_copy", name=name, direction="in", host_path=".claude")
        await agent.output(name=name, command="echo hooks >settings.json")
        assert (await agent.call("sandbox_apply", name=name))["files"] == []
        assert (project / ".claude/settings.json").read_text() == ".claude/settings.json\n"
