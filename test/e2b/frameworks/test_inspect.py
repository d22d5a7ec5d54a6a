"""Inspect's own checks of a provider, through inspect-sandboxes."""

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from inspect_sandboxes.e2b._e2b import E2BSandboxEnvironment

AS_ROOT = "the provider reads and writes files as root"
NO_USER = "the provider's file calls take no user"
CANNOT_PASS = {
    "test_exec_as_nonexistent_user": "E2B's API refuses an unknown account, and the provider lets that error through",
    "test_exec_large_command": "the SDK sends a command as one argument, which Linux bounds at 128 KiB",
    "test_exec_permission_error": "the provider returns the shell's exit code, and raises no PermissionError",
    "test_exec_timeout_not_raised_on_fast_signal_death": "E2B's API reports a death by signal as -1, and not 143",
    "test_read_file_as_user": NO_USER,
    "test_read_file_not_allowed": AS_ROOT,
    "test_write_binary_file_without_permissions": AS_ROOT,
    "test_write_file_as_user": NO_USER,
    "test_write_text_file_without_permissions": AS_ROOT,
}


@pytest.fixture
async def sandbox_env(request):
    if why := CANNOT_PASS.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=why, strict=True))
    await E2BSandboxEnvironment.task_init("self_check", None)
    environments = await E2BSandboxEnvironment.sample_init("self_check", None, {})
    yield environments["default"]
    await E2BSandboxEnvironment.sample_cleanup("self_check", None, environments, interrupted=False)
