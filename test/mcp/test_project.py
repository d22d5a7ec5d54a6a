"""What an agent gets of a project that it copies."""

import subprocess

from agent import PLANTED, Machine, text_of

SEARCH = f"grep -rl {PLANTED} ."
COMMIT = "git commit -q --allow-empty -m second && git log --format='%an %s'"


def make_worktree(machine: Machine) -> None:
    """Makes the project a linked worktree, with a credential under several names and one in its remote's URL."""
    script = f"""
        git config --global user.name Ada; git config --global user.email ada@example.test
        git init -q main; cd main; git commit -q --allow-empty -m first
        git remote add origin https://me:{PLANTED}@git.test/app; git worktree add -q ../project; cd ../project
        mkdir conf; echo {PLANTED} >.env; echo {PLANTED} >conf/live
        ln -s conf/live .envrc; ln -s .env alias; ln .env notes
        git clone -q ../main nested; git -C nested remote set-url origin https://{PLANTED}@git.test/app
    """
    subprocess.run(["sh", "-ec", script], cwd=machine.home, env=machine.environment(), check=True)


async def test_a_payload_has_git_and_no_credentials(machine: Machine) -> None:
    make_worktree(machine)
    async with machine.serve() as agent:
        result = await agent.run(command=f"{SEARCH}; {COMMIT}", payload=["."], write=True)
        assert result["stdout"] == "Ada second\nAda first\n"
        assert ".env, .envrc, conf/live, notes" in str(result)
        named = await agent.run(
            command=f"{SEARCH}; pwd", payload=[".env", "alias", "notes", "conf", "nested/.git/config"]
        )
        assert named["stdout"] == "/workspace\n"


async def test_a_copy_has_git_and_no_credentials(machine: Machine, box: str) -> None:
    make_worktree(machine)
    into = {"name": box, "direction": "in"}
    async with machine.serve() as agent:
        copied = await agent.client.call_tool("sandbox_copy", {**into, "host_path": ".", "sandbox_path": "/tmp/taken"})
        assert "conf/live" in text_of(copied)
        for path in ("conf", "nested/.git"):
            await agent.call("sandbox_copy", **into, host_path=path, sandbox_path="/tmp/taken/again")
        for path in (".env", "alias", "notes", "conf/live", "nested/.git/config"):
            assert "credential" in await agent.refusal("sandbox_copy", **into, host_path=path)
        assert (
            await agent.output(name=box, cwd="/tmp/taken", command=f"{SEARCH}; {COMMIT}") == "Ada second\nAda first\n"
        )
