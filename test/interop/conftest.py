from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import pytest
from a13n_envd_client import EIPDeviceConnection

pytest.register_assert_rewrite("carriers", "host", "targets", "work")

from host import Host, open_host  # noqa: E402
from targets import TARGETS, Image, Target, docker, unique_name  # noqa: E402

# A test with one of these markers runs only against these targets.
MARKED_TARGETS = {"egress": ("image-stdio",), "image": ("image-stdio",), "networked": ("http", "websocket")}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--target", choices=TARGETS, default="stdio", help="the daemon and carrier to test")
    parser.addoption("--eip", help="the EIP version that the installed client must negotiate")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for marker, targets in MARKED_TARGETS.items():
        if config.option.target not in targets:
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.fixture
def target(pytestconfig: pytest.Config, tmp_path: Path) -> Target:
    return TARGETS[pytestconfig.option.target](tmp_path)


@pytest.fixture
def image(target: Target) -> Image:
    assert isinstance(target, Image), "a test that needs the image must be marked `image`"
    return target


@pytest.fixture
def volume() -> Iterator[str]:
    name = docker("volume", "create", unique_name())
    yield name
    docker("volume", "rm", name)


@pytest.fixture
async def device(pytestconfig: pytest.Config, target: Target) -> AsyncIterator[EIPDeviceConnection]:
    async with target.connect() as device:
        assert pytestconfig.option.eip in (None, device.protocol_version)
        yield device


@pytest.fixture
async def host(device: EIPDeviceConnection) -> Host:
    return await open_host(device)
