"""Work that outlasts its call, and commands that outgrow an argument."""

import asyncio
import json
import shutil

from agent import Agent, Machine, Result, text_of

type Where = dict[str, str]


async def to_the_end(agent: Agent, result: Result) -> tuple[Result, str]:
    """Returns a command's last result, and all its stdout."""
    stdout = result["stdout"]
    while result["state"] == "running":
        result = await agent.run(job=result["job"], wait_seconds=86400)
        stdout += result["stdout"]
    return result, stdout


async def finish(agent: Agent, tool: str, **arguments: object) -> Result:
    result = await agent.call(tool, **arguments)
    while "pending" in result:
        result = await agent.call(tool, **arguments, job=result["job"])
    return result


async def test_every_input_schema_has_properties(machine: Machine) -> None:
    async with machine.serve() as agent:
        for tool in (await agent.client.list_tools()).tools:
            assert "job" in tool.input_schema["properties"]


async def test_slow_commands_become_jobs_past_every_cap(machine: Machine, box: str) -> None:
    script = "until [ -e /tmp/slow-released ]; do sleep 0.5; done; echo "
    async with machine.serve("--max-wait=300ms") as agent:
        # More than may run in the foreground at once, and more than may be started in the background.
        results = await asyncio.gather(*(agent.run(name=box, command=f"{script}{n}") for n in range(34)))
        assert {result["state"] for result in results} == {"running"}
        assert f'"job": "{results[0]["job"]}", "wait_seconds"' in results[0]["notes"][-1]
        assert (await agent.run(job=results[0]["job"], wait_seconds=86400))["state"] == "running"

        waiting = await agent.run(name=box, command="touch /tmp/never")
        assert "not started yet" in waiting["notes"][0]
        assert (await to_the_end(agent, await agent.run(job=waiting["job"], stop=True)))[0]["state"] == "killed"

        await finish(agent, "sandbox_write_file", name=box, path="/tmp/slow-released", content="")
        assert [(await to_the_end(agent, result))[1] for result in results] == [f"{n}\n" for n in range(34)]
        assert (await to_the_end(agent, await agent.run(name=box, command="ls /tmp/never")))[0]["exit_code"] == 2


async def test_every_tool_that_is_slow_returns_a_job(machine: Machine) -> None:
    name, gate, engine = machine.name(), machine.home / "gate", machine.home / "docker"
    engine.write_text(f'#!/bin/sh\nuntil [ -e {gate} ]; do sleep 0.05; done\nexec {shutil.which("docker")} "$@"\n')
    engine.chmod(0o755)
    machine.variables["A13N_SANDBOX_ENGINE"] = str(engine)
    missing = {"name": machine.name()}
    others: dict[str, Result] = {
        "sandbox_reset": missing,
        "sandbox_delete": missing,
        "sandbox_checkpoint": missing,
        "sandbox_rollback": {**missing, "tag": "1"},
        "sandbox_copy": {**missing, "direction": "in", "host_path": "."},
        "sandbox_read_file": {**missing, "path": "a"},
        "sandbox_write_file": {**missing, "path": "a", "content": ""},
        "sandbox_run": {**missing, "command": "true", "execute": False},
        "env_inspect": missing,
    }
    try:
        async with machine.serve("--max-wait=300ms") as agent:
            creating = await agent.client.call_tool("sandbox_create", {"name": name})
            job = (creating.structured_content or {})["job"]
            assert f'call sandbox_create with the same arguments and "job": "{job}"' in text_of(creating)
            assert (await agent.run(job=job))["state"] == "running"
            assert "not one of sandbox_list" in await agent.refusal("sandbox_list", job=job)
            listing, stopped = await agent.call("sandbox_list"), await agent.call("sandbox_list")
            jobs = await asyncio.gather(*(agent.call(tool, **arguments) for tool, arguments in others.items()))
            await agent.client.call_tool("sandbox_run", {"job": stopped["job"], "stop": True})
            assert "was stopped" in await failure_of(agent, stopped["job"])

            gate.touch()
            made = await agent.call("sandbox_create", name=name, job=job)
            while "pending" in made:
                made = await agent.call("sandbox_create", name=name, job=job)
            assert (made["name"], made["state"]) == (name, "running")
            assert "sandboxes" in json.loads((await to_the_end(agent, await agent.run(job=listing["job"])))[1])
            for failed in jobs:
                assert missing["name"] in await failure_of(agent, failed["job"])
    finally:
        gate.touch()


async def failure_of(agent: Agent, job: str) -> str:
    while not (result := await agent.client.call_tool("sandbox_run", {"job": job, "wait_seconds": 50})).is_error:
        assert (result.structured_content or {})["state"] == "running"
    return text_of(result)


async def test_a_long_command_runs_as_a_short_one_does(machine: Machine, where: Where) -> None:
    script = (
        "\nprintf %s 'é€\\\x01\x7f '; echo $0 $# $LINENO \"$IFS\" ${LC_ALL-}"
        "; [ -p /dev/stdin ]; echo $?; cat; no-such; exit 3"
    )
    async with machine.serve() as agent:
        for stdin in ("", "in\n\0put"):
            results = [
                await agent.run(**where, command="#" + "é" * size + script, stdin=stdin, env={"LANG": "C.UTF-8"})
                for size in (1, 70_000, 600_000)
            ]
            short, *long = [(result["exit_code"], result["stdout"], result["stderr"]) for result in results]
            assert short[0] == 3
            assert short[1].endswith(stdin)
            assert long == [short, short]
        assert "argv[1] has 131072 bytes" in await agent.refusal("sandbox_run", **where, argv=["echo", "a" * 131072])
        assert '"BIG" in env' in await agent.refusal("sandbox_run", **where, command=":", env={"BIG": "a" * 131072})


async def test_a_dev_container_is_chosen_by_name(machine: Machine) -> None:
    for name in ("cpu", "cuda"):
        (machine.project / ".devcontainer" / name).mkdir(parents=True)
        (machine.project / ".devcontainer" / name / "devcontainer.json").write_text(f'{{"image": "for-{name}"}}')
    plan = {"require": "project_reproducibility", "command": "true", "execute": False}
    async with machine.serve("--allow-route=linux_compatibility, project_reproducibility") as agent:
        assert "argument devcontainer" in await agent.refusal("sandbox_run", **plan)
        assert "for-cuda" in (await agent.run(**plan, devcontainer="cuda"))["plan"]
