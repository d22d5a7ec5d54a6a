import base64
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from e2b import SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from server import until


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=3600, envs={"SHARED": "by all"}, allow_internet_access=False) as made:
        yield made


def test_state_and_output(box):
    first = box.run_code("x = 6")
    pieces = []
    second = box.run_code("import sys; print('é'); print('no', file=sys.stderr); x * 7", on_stdout=pieces.append)
    assert (second.text, second.logs.stdout, second.logs.stderr, second.error) == ("42", ["é\n"], ["no\n"], None)
    assert [piece.line for piece in pieces] == ["é\n"]
    assert second.execution_count == first.execution_count + 1
    assert box.run_code("!id -un; pwd").logs.stdout[0].split()[0] == "user"
    assert "".join(box.run_code("print('x' * 3_000_000)").logs.stdout) == "x" * 3_000_000 + "\n"


def test_an_error(box):
    error = box.run_code("kept = 1\n1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback
    assert box.run_code("input()").error.name == "StdinNotImplementedError"
    assert box.run_code("kept").text == "1"


def test_a_picture_and_a_table(box):
    (picture,) = box.run_code("import matplotlib.pyplot as plt; plt.plot([1, 4, 9]); plt.show()").results
    assert base64.b64decode(picture.png).startswith(b"\x89PNG")
    assert not picture.is_main_result
    (table,) = box.run_code("import pandas; pandas.DataFrame({'a': [17]})").results
    assert "<td>17</td>" in table.html


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "import os; print(os.environ['SHARED'], os.getenv('OWN', ''))"), ("bash", 'echo "$SHARED $OWN"')],
)
def test_variables_last_for_one_cell(box, language, code):
    def said(**envs):
        return "".join(box.run_code(code, language=language, envs=envs).logs.stdout).strip()

    assert said(SHARED="it's", OWN='"$own"') == 'it\'s "$own"'
    assert said() == "by all"


def test_contexts(box):
    context = box.create_code_context(cwd="/tmp")
    assert box.run_code("import os; own = os.getcwd(); own", context=context).text == "/tmp"
    assert box.run_code("own").error.name == "NameError"
    assert context.id in [listed.id for listed in box.list_code_contexts()]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.run_code, "open('began', 'w')\nwhile True: pass", context=context)
        until(lambda: box.files.exists("/tmp/began"))
        box.restart_code_context(context)
        assert running.result().error.name == "DeadKernelError"
    assert box.run_code("own", context=context).error.name == "NameError"
    box.remove_code_context(context)
    with pytest.raises(SandboxException, match="not found"):
        box.run_code("1", context=context)
    with pytest.raises(SandboxException, match="bash, python"):
        box.run_code("1", language="java")
    with pytest.raises(SandboxException, match="/absent"):
        box.create_code_context(cwd="/absent")


def test_a_timeout_interrupts_the_cell_and_keeps_the_state(box):
    box.run_code("import time; before = 1")
    with pytest.raises(TimeoutException):
        box.run_code("time.sleep(6000)", timeout=1)
    assert box.run_code("before").text == "1"


def test_a_kernel_that_has_ended_is_replaced(box):
    assert box.run_code("import os; os._exit(1)").error.name == "DeadKernelError"
    assert box.run_code("1 + 1").text == "2"


def test_no_code_runs_without_a_token(server, box):
    url, host = server.variables["E2B_API_URL"] + "/execute", {"Host": box.get_host(49999)}
    assert httpx.post(url, headers=host, json={"code": "1"}).status_code == 403
    box.run_code("1")
    transports = box.commands.run("jq -r .transport /tmp/kernel-*/json").stdout.split()
    assert set(transports) == {"ipc"}


async def test_a_pause_keeps_the_state_and_a_fork_starts_anew():
    async with await AsyncSandbox.create(allow_internet_access=False) as box:
        await box.run_code("x = 1")
        await box.pause()
        await box.connect()
        assert (await box.run_code("x")).text == "1"
        (fork,) = await box.fork(timeout=600)
        assert (await fork.run_code("x")).error.name == "NameError"
        await fork.kill()
