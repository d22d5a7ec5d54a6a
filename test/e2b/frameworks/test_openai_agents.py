"""A run of openai-agents, through its own E2B client, with a model that follows a script."""

import pytest
from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call
from e2b import Sandbox
from openai.types.responses import ResponseCustomToolCall

PATCH = """*** Begin Patch
*** Update File: answer.py
@@
-print(6 * 6)
+print(6 * 7)
*** End Patch
"""


@pytest.mark.parametrize("persistence", ["tar", "snapshot"])
async def test_an_agent_edits_a_file_that_outlasts_a_pause(persistence):
    model = ScriptedModel(
        [
            [ResponseCustomToolCall(type="custom_tool_call", call_id="edit", name="apply_patch", input=PATCH)],
            [function_call("exec_command", {"cmd": "echo piped $(python3 answer.py)"}, call_id="pipe")],
            [function_call("exec_command", {"cmd": "echo $(tty) $(python3 answer.py)", "tty": True}, call_id="tty")],
            [assistant_message("Mended.")],
        ]
    )
    client = E2BSandboxClient()
    session = await client.create(
        manifest=Manifest(entries={"answer.py": File(content=b"print(6 * 6)\n")}),
        options=E2BSandboxClientOptions("e2b", pause_on_exit=True, workspace_persistence=persistence),
    )
    async with session:
        config = RunConfig(sandbox=SandboxRunConfig(session=session), tracing_disabled=True)
        result = await Runner.run(SandboxAgent(name="mender", model=model), "Mend it.", run_config=config)
        saved = await session.persist_workspace()
    _, piped, on_terminal = (item.output for item in result.new_items if item.type == "tool_call_output_item")
    assert "piped 42" in piped
    assert "/dev/pts/0 42" in on_terminal
    assert result.final_output == "Mended."
    assert Sandbox.get_info(session.state.sandbox_id).state == "paused"

    async with await client.resume(session.state) as again:
        assert (await again.exec("python3 answer.py && rm answer.py")).stdout == b"42\n"
        await again.hydrate_workspace(saved)
        assert (await again.exec("python3 answer.py")).stdout == b"42\n"
