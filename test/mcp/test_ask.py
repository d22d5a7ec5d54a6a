"""An agent asks for a host, and a person answers. Nothing here connects to one."""

import asyncio

import pytest
from mcp.types import ElicitRequestParams, ElicitResult

from agent import Machine


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_client_asks_its_user(machine: Machine, mode: str) -> None:
    name, shown = machine.name(), []

    async def person(context: object, params: ElicitRequestParams) -> ElicitResult:
        shown.append(params.message)
        if "yes.test" in params.message:
            return ElicitResult(action="accept", content={"answer": "always"})
        return ElicitResult(action="decline")

    async with machine.serve("--allow-question=*.test", mode=mode, person=person) as agent:
        await agent.call("sandbox_create", name=name)
        assert await agent.call("sandbox_ask_host", name=name, host="yes.test", reason="a\nb") == {"approved": True}
        for _ in range(2):
            assert not (await agent.call("sandbox_ask_host", name=name, host="no.test"))["approved"]
        assert "--allow-question" in await agent.refusal("sandbox_ask_host", name=name, host="example.com")
        assert "not one host" in await agent.refusal("sandbox_ask_host", name=name, host="*.test")
    assert len(shown) == 2
    assert shown[0].endswith('The agent says: "a\\nb"')
    async with machine.serve() as agent:
        assert await agent.output(name=name, command="echo usable") == "usable\n"
        exposure = (await agent.call("env_inspect", name=name))["sandbox"]["exposure"]
        assert "network: only yes.test" in exposure
        assert "--allow-host" in await agent.refusal("sandbox_create", name=machine.name(), allow_hosts=["yes.test"])


async def test_approve_answers_for_a_client_that_cannot_ask(machine: Machine) -> None:
    name = machine.name()
    async with machine.serve("--allow-question=*") as agent:
        await agent.call("sandbox_create", name=name)
        person = asyncio.to_thread(machine.cli, "approve", name, "one.test", "--wait")
        answer, _ = await asyncio.gather(agent.call("sandbox_ask_host", name=name, host="one.test"), person)
        assert answer == {"approved": True}
        for host in ("localhost", "host.sandbox.internal", "mirror.internal"):
            assert not (await agent.call("sandbox_ask_host", name=name, host=host))["approved"]
