"""The image, started as a Docker provider starts it for `envd_http`, serves the HTTP provider of a13n-harness."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import pytest
from a13n_harness.environment.errors import EnvironmentProviderError
from a13n_harness.environment.models import EnvironmentState
from a13n_harness.providers.environment.remote_envd.configuration import (
    HttpEnvdConnectionConfiguration,
    HttpEnvdCredential,
)
from a13n_harness.providers.environment.remote_envd.http import HTTP_ENVD, HttpEnvdProviderRuntime

from targets import container, docker, unique_name
from work import run, work

DEVICE_ID = "allocation-1"
TOKEN_FILE = "/var/lib/a13n-envd/http-token"
SETTINGS = {
    "DEVICE_ID": DEVICE_ID,
    "TRANSPORT": "http",
    # The provider binds 0.0.0.0:8888 and publishes the port, which needs a bridge.
    "HTTP_BIND": "127.0.0.1:0",
    "HTTP_PLAINTEXT_SCOPE": "provider_private_link",
    "HTTP_CREDENTIAL_FILE": TOKEN_FILE,
    "CONFIG_JSON": json.dumps({"limits": {"max_file_bytes": 16 << 20}, "monitoring": {"sample_interval_ms": 1000}}),
}


@asynccontextmanager
async def serving(*docker_flags: str) -> AsyncIterator[tuple[str, str]]:
    """Yields the daemon's URL and its token."""
    name, variables = unique_name(), [f"--env=A13N_ENVD_{key}={value}" for key, value in SETTINGS.items()]
    async with container(name, *variables, *docker_flags) as daemon:
        url = f"http://{await daemon.address()}"
        # The provider takes the file's bytes as they are, so a final newline would spoil the token.
        assert docker("exec", name, "stat", "-c", "%u %a %s", TOKEN_FILE) == "0 600 64"
        token = docker("exec", name, "cat", TOKEN_FILE)
        assert re.fullmatch("[0-9a-f]{64}", token)
        yield url, token
        docker("stop", name)
        assert await daemon.exit_status() == 0
        assert token not in daemon.printed


def http_runtime(url: str, token: str) -> HttpEnvdProviderRuntime:
    return HttpEnvdProviderRuntime(HttpEnvdConnectionConfiguration(endpoint=url), HttpEnvdCredential(token=token))


async def test_it_creates_its_token_and_serves() -> None:
    state = EnvironmentState(provider_key="http_envd", state_version="1", state={"device_id": DEVICE_ID})
    async with serving() as (url, token), http_runtime(url, token) as runtime:
        connector = HTTP_ENVD.execution_connector({}, configuration={"endpoint": url}, state=state, runtime=runtime)
        async with await connector.open() as execution:
            await work(execution, "/workspace")
            refusal = f"cat: {TOKEN_FILE}: Permission denied\n".encode()
            assert await run(execution, f"cat {TOKEN_FILE} 2>&1") == (1, refusal)

        device = await runtime.acquire_device(expected_device_id=DEVICE_ID)
        assert device.descriptor.limits.max_file_bytes == 16 << 20
        assert (await device.metrics()).sample_interval_ms == 1000

        async with http_runtime(url, "0" * 64) as stranger:
            with pytest.raises(EnvironmentProviderError):
                await stranger.acquire_device(expected_device_id=DEVICE_ID)


async def test_the_token_lasts_as_long_as_the_state(volume: str) -> None:
    state, tokens = [f"--volume={volume}:/var/lib/a13n-envd"], []
    for flags in (state, state, []):
        async with serving(*flags) as (_, token):
            tokens.append(token)
    assert tokens[0] == tokens[1] != tokens[2]
