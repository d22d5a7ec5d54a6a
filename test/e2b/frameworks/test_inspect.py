"""Inspect's own checks of a provider, through inspect-sandboxes."""

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from inspect_sandboxes.e2b._e2b import E2BSandboxEnvironment

CANNOT_PASS: dict[str, str] = {}


@pytest.fixture
async def sandbox_env(request):
    if why := CANNOT_PASS.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=why, strict=True))
    await E2BSandboxEnvironment.task_init("self_check", None)
    environments = await E2BSandboxEnvironment.sample_init("self_check", None, {})
    yield environments["default"]
    await E2BSandboxEnvironment.sample_cleanup("self_check", None, environments, interrupted=False)
