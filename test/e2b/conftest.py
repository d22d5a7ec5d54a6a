import os
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import pytest
from e2b import Sandbox

from server import ON_CLUSTER, Server


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("newest") and version("e2b") == "2.31.0":
        pytest.skip("this release of the SDK lacks the call")
    if item.get_closest_marker("copies" if ON_CLUSTER else "cluster"):
        pytest.skip("it is for another driver")


@pytest.fixture(scope="session", autouse=True)
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    # A folder that lasts keeps the image of the template base from one run to the next.
    running = Server(Path(os.environ.get("SANDBOX_TEST_DATA") or tmp_path_factory.mktemp("data")))
    running.delete_all()  # What a killed run has left would be taken for cached steps.
    running.start()
    os.environ.update(running.variables)
    try:
        Sandbox.create(request_timeout=600).kill()
        yield running
    finally:
        running.stop()
        running.delete_all()


@pytest.fixture(scope="session")
def box(server: Server) -> Sandbox:
    """Shared by the tests that leave its life cycle alone. Its network is empty."""
    return Sandbox.create(timeout=3600, envs={"SHARED": "by all"}, allow_internet_access=False)


@pytest.fixture
def create() -> Iterator[Callable[..., Sandbox]]:
    made: list[Sandbox] = []

    def make(*template: str, **options: object) -> Sandbox:
        made.append(Sandbox.create(*template, allow_internet_access=False, **options))  # type: ignore[arg-type, misc]
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.kill()
