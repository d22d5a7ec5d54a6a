"""What an agent does through the harness's own operations, whichever provider is behind them."""

import random
from collections.abc import AsyncIterator

from a13n_harness.environment.commands import CommandRequest, ShellCommand
from a13n_harness.environment.execution import EnvironmentExecution
from a13n_harness.environment.files import FileQueryRequest, FileTextSearchRequest
from a13n_harness.environment.retention import EnvironmentOutputPolicy

from carriers import PATIENCE_SECONDS

POLICY = EnvironmentOutputPolicy(max_inline_bytes=4096, max_output_bytes=1 << 20, overflow="retain")


def script(text: str, *, keep_stdin_open: bool = False) -> CommandRequest:
    command = ShellCommand(profile_id="default", script=text)
    return CommandRequest(command=command, keep_stdin_open=keep_stdin_open, output_policy=POLICY)


async def run(execution: EnvironmentExecution, text: str) -> tuple[int, bytes]:
    result = await execution.operations.shell.exec(script(text))
    return result.status.exit_code, result.output.stdout.inline


async def fix_a_script(execution: EnvironmentExecution, workspace: str) -> None:
    """Leaves project/add.sh, which prints the sum of its arguments."""
    files, project = execution.operations.files, f"{workspace}/project"
    await execution.check_ready(frozenset({"files", "shell", "processes"}))
    await files.mkdir(project)
    await files.write_text(f"{project}/add.sh", "# Adds.\necho $(($1 - $2))\n", mode="create")
    assert await run(execution, "sh project/add.sh 5 3; exit 4") == (4, b"2\n")

    found = await files.query(FileQueryRequest(root=workspace, pattern="*.sh", max_results=10))
    assert [entry.path for entry in found.entries] == [f"{project}/add.sh"]
    searched = await files.search_text(FileTextSearchRequest(root=project, pattern="$1 -", max_matches=10))
    assert [(match.path, match.line) for match in searched.matches] == [(f"{project}/add.sh", 2)]

    await files.patch_text(f"{project}/add.sh", "@@ -1,2 +1,2 @@\n # Adds.\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n")
    assert (await files.read_text(f"{project}/add.sh", line_offset=1)).text == "echo $(($1 + $2))\n"
    assert await run(execution, "sh project/add.sh 5 3") == (0, b"8\n")


async def move_bytes(execution: EnvironmentExecution, workspace: str) -> None:
    files, content = execution.operations.files, random.Random(0).randbytes(3 << 20)

    async def stream() -> AsyncIterator[bytes]:
        yield content

    await files.write_bytes_stream(f"{workspace}/blob", stream(), mode="create")
    assert await files.read_bytes(f"{workspace}/blob") == content


async def talk_to_a_process(execution: EnvironmentExecution) -> None:
    processes = execution.operations.processes
    handle = (await processes.start(script("tr a-z A-Z >shouted", keep_stdin_open=True))).process.handle
    await processes.write_stdin(handle, b"hello\n", close_after_write=True)
    ended = await processes.wait(handle, condition="tree_cleaned", timeout_seconds=PATIENCE_SECONDS)
    assert ended.status.exit_code == 0
    assert await run(execution, "cat shouted") == (0, b"HELLO\n")


async def work(execution: EnvironmentExecution, workspace: str) -> None:
    await fix_a_script(execution, workspace)
    await move_bytes(execution, workspace)
    await talk_to_a_process(execution)
