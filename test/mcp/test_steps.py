"""The log, undo and fork of an agent's sandbox."""

from agent import Machine, text_of


async def test_an_agent_takes_steps_back_and_forks(machine: Machine) -> None:
    name, twin = machine.name(), machine.name()
    (machine.project / "a.txt").write_text("one\n")
    async with machine.serve() as agent:
        await agent.call("sandbox_create", name=name)
        await agent.call("sandbox_copy", name=name, direction="in", host_path=".")
        await agent.call("sandbox_write_file", name=name, path="a.txt", content="two\n")
        await agent.output(name=name, command="cat a.txt")
        await agent.output(name=name, command="rm a.txt")
        steps = (await agent.call("sandbox_log", name=name))["steps"]
        assert [step["label"] for step in steps] == ["the start", "copy . /workspace", "write a.txt", "rm a.txt"]
        page = text_of(await agent.client.call_tool("sandbox_log", {"name": name, "last": 1, "before": 3}))
        assert page.endswith('write a.txt\n     ~ a.txt\n[there are 2 earlier steps: list them with "before": 2]\n')

        assert await agent.call("sandbox_undo", name=name) == {"step": 2, "restored": 1}
        await agent.call("sandbox_fork", name=name, new_name=twin)
        await agent.call("sandbox_undo", name=twin, to=1)
        assert [await agent.output(name=each, command="cat a.txt") for each in (name, twin)] == ["two\n", "one\n"]
        assert (await agent.call("sandbox_undo", name=name, redo=True))["step"] == 3
        assert "no step 9" in await agent.refusal("sandbox_undo", name=name, to=9)
    async with machine.serve("--max-sandboxes=2") as agent:
        assert "--max-sandboxes" in await agent.refusal("sandbox_fork", name=twin, new_name=machine.name())


async def test_a_fork_is_no_way_past_the_flags(machine: Machine) -> None:
    name = machine.name()
    machine.cli("create", "--network=none", "--home-mount=ro", "--yes", name)
    async with machine.serve(f"--allow-sandbox={name}") as agent:
        assert "--allow-home-mount" in await agent.refusal("sandbox_fork", name=name, new_name=machine.name())
        assert "keeps no steps" in await agent.refusal("sandbox_log", name=name)
