from collections.abc import AsyncIterator
from pathlib import Path

import pytest
from a13n_envd_client import EIPDeviceConnection

pytest.register_assert_rewrite("host", "targets")

from host import Host, open_host  # noqa: E402
from targets import TARGETS, Image, Target  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--target", choices=TARGETS, default="bare-stdio", help="the daemon and carrier to test")
    parser.addoption("--eip", help="the EIP version that the installed client must negotiate")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not TARGETS[config.option.target].runs_image:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("image")])
        items[:] = [item for item in items if not item.get_closest_marker("image")]


@pytest.fixture
def target(pytestconfig: pytest.Config, tmp_path: Path) -> Target:
    return TARGETS[pytestconfig.option.target].create(tmp_path)


@pytest.fixture
def image(target: Target) -> Image:
    assert isinstance(target, Image), "a test that needs the image must be marked `image`"
    return target


@pytest.fixture
async def device(pytestconfig: pytest.Config, target: Target) -> AsyncIterator[EIPDeviceConnection]:
    async with target.connect() as device:
        assert pytestconfig.option.eip in (None, device.protocol_version)
        yield device


@pytest.fixture
async def host(device: EIPDeviceConnection) -> Host:
    return await open_host(device)
