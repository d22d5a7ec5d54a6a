"""sandbox_run, in a named sandbox and by the untrusted route."""

import asyncio
import base64
import os
from pathlib import Path

import pytest

from agent import Agent, Machine, Result, text_of, unique_name, until

type Where = dict[str, str]


def sleeper() -> tuple[str, str]:
    """Returns a command that sleeps, and the name under which it does."""
    title = unique_name()
    return f"(exec -a {title} sleep 600)", title


def is_running(title: str) -> bool:
    """Looks from outside, where the processes of a local engine show too."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().startswith(title.encode()):
                return True
        except OSError:
            continue  # It has ended.
    return False


async def until_running(title: str, running: bool = True) -> None:
    async def reached() -> bool:
        return is_running(title) is running

    await until(reached)


async def read_all(agent: Agent, job: str, stream: str) -> tuple[str, list[Result]]:
    content, offset, lost = "", 0, []
    while True:
        page = await agent.run(job=job, stream=stream, offset=offset, max_bytes=300_001)
        part = page[f"{stream}_part"]
        content, offset = content + page[stream], part["next_offset"]
        lost += [part["lost"]] if "lost" in part else []
        if offset == part["total_bytes"]:
            return content, lost


async def test_200_runs_each_return_their_output(machine: Machine, where: Where) -> None:
    async with machine.serve() as agent:
        outputs = [await agent.output(**where, command="echo first") for _ in range(200)]
    assert outputs == ["first\n"] * 200


async def test_more_runs_at_once_than_a_session_admits(machine: Machine, box: str) -> None:
    async with machine.serve() as agent:
        outputs = await asyncio.gather(*(agent.output(name=box, command=f"echo {n}") for n in range(200)))
    assert outputs == [f"{n}\n" for n in range(200)]


async def test_a_command_gets_what_it_is_given(machine: Machine, where: Where) -> None:
    script = 'cat; echo " $A $PWD ${HOST_TOKEN-unset}"; echo oops >&2; exit 3'
    arguments = {**where, "command": script, "stdin": "in", "env": {"A": "$(id) 'x'"}, "cwd": "/usr"}
    async with machine.serve() as agent:
        result = await agent.client.call_tool("sandbox_run", arguments)
        assert not result.is_error
        assert text_of(result).startswith("in $(id) 'x' /usr unset\n[stderr]\noops\n[exited, code 3")
        assert await agent.output(**where, command="wc -l; read x; echo rc=$?") == "0\nrc=1\n"
        assert await agent.output(**where, argv=["printf", "%s|", "-n", "a b", "$HOME"]) == "-n|a b|$HOME|"
        assert await agent.output(**where, command="echo", argv=None, cwd=None, job=None) == "\n"
        assert "no-such-program" in await agent.refusal("sandbox_run", **where, argv=["no-such-program"])
        assert "/missing" in await agent.refusal("sandbox_run", **where, command="true", cwd="/missing")
        assert (await agent.run(**where, command="kill -SEGV $$"))["exit_code"] == 139


async def test_a_child_in_the_background_does_not_hold_the_result(machine: Machine, where: Where) -> None:
    sleep, title = sleeper()
    async with machine.serve() as agent:
        result = await agent.run(**where, command=f"{sleep} & echo $!")
        assert ("still holds its output" in "".join(result.get("notes", []))) is ("name" in where)
        await until_running(title, running="name" in where)
        if "name" in where:
            await agent.output(**where, command=f"kill {result['stdout']}")


async def test_output_through_a_slow_filter_arrives(machine: Machine, where: Where) -> None:
    script = "exec > >(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; sleep 0.5; cat); echo first"
    async with machine.serve() as agent:
        result = await agent.run(**where, command=script)
    assert (result["stdout"], result.get("notes")) == ("first\n", None)


async def test_output_that_a_stray_could_add_is_mentioned(machine: Machine) -> None:
    script = "setsid sh -c 'touch /tmp/left; exec sleep 600' & until [ -e /tmp/left ]; do sleep 0.01; done; echo up"
    async with machine.serve() as agent:
        result = await agent.run(command=script)
    assert result["stdout"] == "up\n"
    assert "still holds its output" in result["notes"][0]


async def test_a_timeout_keeps_the_output_and_ends_the_children(machine: Machine, where: Where) -> None:
    sleep, title = sleeper()
    async with machine.serve() as agent:
        result = await agent.run(**where, command=f"echo early; {sleep} | cat", timeout_seconds=3)
    assert (result["state"], result["exit_code"], result["stdout"]) == ("timed_out", 124, "early\n")
    assert not is_running(title)


async def test_output_is_bytes(machine: Machine, where: Where) -> None:
    async with machine.serve() as agent:
        result = await agent.run(**where, command=r"printf '\n\nA\r\nB\rC\0\377'")
        assert result["stdout"] == "\n\nA\r\nB\rC\0\\xff"
        exact = await agent.run(job=result["job"], offset=0, encoding="base64")
        assert base64.b64decode(exact["stdout"]) == b"\n\nA\r\nB\rC\0\xff"
        assert await agent.output(**where, command=r"printf '\342\202'; sleep 0.3; printf '\254'") == "€"


async def test_a_character_is_not_cut_between_reads(machine: Machine, box: str) -> None:
    script = r"printf 'a\342\202'; until [ -e /tmp/go-on ]; do sleep 0.05; done; printf '\254'"
    async with machine.serve() as agent:
        reads = [await agent.run(name=box, command=script, background=True)]
        while reads[-1]["stdout_part"]["total_bytes"] < 3 or not any(read["stdout"] for read in reads):
            reads.append(await agent.run(job=reads[0]["job"], wait_seconds=0.05))
        assert "".join(read["stdout"] for read in reads) == "a"
        await agent.output(name=box, command="touch /tmp/go-on")
        last = await agent.run(job=reads[0]["job"], wait_seconds=100)
    assert (last["state"], last["stdout"]) == ("exited", "€")


async def test_long_output_comes_as_head_and_tail_and_the_rest_can_be_read(machine: Machine, where: Where) -> None:
    everything = "".join(f"{n}€\n" for n in range(1, 200_001))
    async with machine.serve() as agent:
        result = await agent.run(**where, command="seq -f %.0f€ 200000; seq -f %.0f€ 200000 >&2")
        assert not list(machine.temporary.iterdir())
        for stream in ("stdout", "stderr"):
            omitted = result[f"{stream}_part"]["omitted"]
            head, tail = result[stream].split(f"\n[... {omitted['bytes']} bytes left out ...]\n")
            assert head.encode() == everything.encode()[: omitted["offset"]]
            assert tail.encode() == everything.encode()[omitted["offset"] + omitted["bytes"] :]
            assert 16_000 < len((head + tail).encode()) <= 16_384
            assert await read_all(agent, result["job"], stream) == (everything, [])
        assert "past the end" in await agent.refusal("sandbox_run", job=result["job"], offset=10**9)


async def test_output_past_what_is_kept_is_said_to_be_lost(machine: Machine, box: str) -> None:
    everything, half = "".join(f"{n}\n" for n in range(1, 500_001)), 512 * 1024
    async with machine.serve("--keep-output=1MiB") as agent:
        result = await agent.run(name=box, command="seq 500000")
        content, lost = await read_all(agent, result["job"], "stdout")
        exact, offset = b"", 0
        while offset < len(everything):
            page = await agent.run(job=result["job"], offset=offset, max_bytes=300_001, encoding="base64")
            exact, offset = exact + base64.b64decode(page["stdout"]), page["stdout_part"]["next_offset"]
    assert exact.decode() == everything[:half] + everything[-half:]
    assert result["stdout"].endswith("\n500000\n")
    assert "lost for good" in "".join(result["notes"])
    assert lost == [result["stdout_part"]["lost"]] == [{"offset": half, "bytes": len(everything) - 2 * half}]
    assert content == f"{everything[:half]}\n[... {lost[0]['bytes']} bytes left out ...]\n{everything[-half:]}"


@pytest.mark.parametrize(
    ("trap", "ending"), [("echo late; exit 7", ("exited", 7, "early\nlate\n")), ("", ("killed", 137, "early\n"))]
)
async def test_a_job_is_started_read_and_stopped(
    machine: Machine, where: Where, trap: str, ending: tuple[str, int, str]
) -> None:
    sleep, title = sleeper()
    async with machine.serve() as agent:
        started = await agent.run(**where, command=f"trap '{trap}' TERM; echo early; {sleep} & wait", background=True)
        await until_running(title)
        assert [(job["job"], job["running"]) for job in (await agent.call("env_inspect"))["jobs"]] == [
            (started["job"], True)
        ]
        read = await agent.run(job=started["job"])
        stopped = await agent.run(job=started["job"], stop=True)
        assert (started["state"], read["state"]) == ("running", "running")
        assert (
            stopped["state"],
            stopped["exit_code"],
            started["stdout"] + read["stdout"] + stopped["stdout"],
        ) == ending
        assert not is_running(title)
        assert (await agent.run(job=started["job"], stop=True))["stdout"] == ""
        assert (await agent.run(job=started["job"], stream="stdout"))["stdout"] == ending[2]


async def test_unread_jobs_are_never_evicted(machine: Machine, box: str) -> None:
    script = "until [ -e /tmp/released ]; do sleep 0.5; done; echo done"
    async with machine.serve() as agent:
        jobs = [(await agent.run(name=box, command=script, background=True))["job"] for _ in range(32)]
        assert "read or stop one" in await agent.refusal("sandbox_run", name=box, command="true", background=True)
        await agent.output(name=box, command="touch /tmp/released")
        later = [(await agent.run(name=box, command="seq 99", max_bytes=16))["job"] for _ in range(101)]
        assert "no job" in await agent.refusal("sandbox_run", job=later[0])
        assert [(await agent.run(job=job, wait_seconds=100))["stdout"] for job in jobs] == ["done\n"] * 32


async def test_progress_comes_and_cancelling_ends_the_command(machine: Machine, where: Where) -> None:
    sleep, title = sleeper()
    seen: list[float] = []
    told = asyncio.Event()

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        seen.append(progress)
        if len(seen) > 1 and message and message.endswith(": step two"):
            told.set()

    async with machine.serve() as agent:
        arguments = {**where, "command": f"echo step one; echo step two; {sleep}; true"}
        call = asyncio.create_task(agent.client.call_tool("sandbox_run", arguments, progress_callback=on_progress))
        await told.wait()
        await until_running(title)
        call.cancel()
        await until_running(title, running=False)
        assert await agent.output(**where, command="echo next") == "next\n"
    assert seen == sorted(set(seen))


async def test_a_plan_runs_nothing(machine: Machine, box: str) -> None:
    async with machine.serve("--allow-route=linux_compatibility") as agent:
        result = await agent.run(name=box, command="touch /tmp/planned", execute=False)
        assert result["state"] == "planned"
        assert "touch /tmp/planned" in result["plan"]
        await agent.output(name=box, command="test ! -e /tmp/planned")
        assert "timeout 24h" in (await agent.run(command="true", background=True, execute=False))["plan"]
        result = await agent.run(require="linux_compatibility", command="touch planned", execute=False)
        assert "no containment" in result["plan"]
        assert not (machine.project / "planned").exists()
        await agent.output(require="linux_compatibility", command="touch planned")
        assert (machine.project / "planned").exists()


async def test_an_untrusted_command_changes_only_its_copy(machine: Machine) -> None:
    (machine.project / "file").write_text("host")
    async with machine.serve() as agent:
        assert await agent.output(command="cat file") == "host"
        assert "Read-only" in (await agent.run(command="echo changed >file"))["stderr"]
        assert await agent.output(command="echo new >file; cat file; pwd", payload=["."], write=True) == (
            "new\n/workspace\n"
        )
    assert (machine.project / "file").read_text() == "host"


async def test_a_payload_that_is_refused_has_a_remedy_that_an_agent_can_use(machine: Machine) -> None:
    (machine.project / "link").symlink_to("../id_rsa")
    async with machine.serve() as agent:
        assert "payload; name less" in await agent.refusal("sandbox_run", command="true", payload=["."])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's commands run as another account")
async def test_a_folder_that_cannot_be_entered_is_named(machine: Machine) -> None:
    machine.project.chmod(0o700)
    async with machine.serve() as agent:
        assert f"cannot enter {machine.project}" in (await agent.run(command="true"))["stderr"]


async def test_what_the_network_denied_is_told_once(machine: Machine) -> None:
    name, look_up = machine.name(), "getent hosts other.test"
    async with machine.serve("--allow-host=ok.test") as agent:
        await agent.call("sandbox_create", name=name, allow_hosts=["ok.test"])
        assert "denied other.test" in (await agent.run(name=name, command=look_up))["stderr"]
        assert await agent.output(name=name, command="true") == ""
        assert "denied other.test" in (await agent.run(allow_hosts=["ok.test"], command=look_up))["stderr"]


async def test_arguments_that_contradict_each_other_are_named(machine: Machine, box: str) -> None:
    cases: list[tuple[dict[str, object], str]] = [
        ({}, "command or argv"),
        ({"command": "true", "argv": ["true"]}, "command or argv"),
        ({"command": "true", "name": box, "require": "untrusted"}, "name or require"),
        ({"command": "true", "name": box, "network": "open"}, "without name"),
        ({"command": "true", "name": box, "env": {"A=B": ""}}, "no name for a variable"),
        ({"command": "true", "stop": True}, "need a job"),
        ({"command": "true", "wait_seconds": 1}, "needs background"),
        ({"command": "true", "timeout_seconds": -1}, "timeout_seconds"),
        ({"command": "true", "require": "trusted"}, "require"),
        ({"command": "true", "timeout": 1}, "timeout"),
        ({"command": "true", "job": "job-1"}, "has its command"),
        ({"job": "job-1", "stop": True, "execute": False}, "has its command"),
        ({"job": "job-1", "name": box, "execute": True}, "no job"),
    ]
    async with machine.serve() as agent:
        for arguments, cause in cases:
            assert cause in await agent.refusal("sandbox_run", **arguments)
