import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("agent")

from agent import Machine  # noqa: E402


@contextmanager
def new_machine() -> Iterator[Machine]:
    with tempfile.TemporaryDirectory() as root:
        machine = Machine.under(Path(root).resolve())
        try:
            yield machine
        finally:
            machine.clean()


@pytest.fixture
def machine() -> Iterator[Machine]:
    with new_machine() as machine:
        yield machine
        assert not list(machine.temporary.iterdir())


@pytest.fixture(scope="session")
def box() -> Iterator[str]:
    """The name of a sandbox that an earlier server has made."""

    async def create(machine: Machine) -> str:
        async with machine.serve() as agent:
            return str((await agent.call("sandbox_create", name=machine.name()))["name"])

    with new_machine() as machine:
        yield asyncio.run(create(machine))


@pytest.fixture(params=["named", "untrusted"])
def where(request: pytest.FixtureRequest) -> dict[str, str]:
    """The arguments that say where sandbox_run runs."""
    return {"name": request.getfixturevalue("box")} if request.param == "named" else {"require": "untrusted"}
