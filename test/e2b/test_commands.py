import httpx
import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    TimeoutException,
)

from server import until


def test_base_is_what_the_sdks_assume(box):
    said = box.commands.run("id -un; id -gn; pwd; sudo id -un; python3 -c 'print(1)'; type -P git curl | wc -l")
    assert said.stdout.split() == ["user", "user", "/home/user", "root", "1", "2"]


def test_output_and_exit_code(box):
    pieces = []
    said = box.commands.run(
        "printf 'é😀'; echo no >&2; head -c 3000000 /dev/zero | tr '\\0' x", on_stdout=pieces.append
    )
    assert (said.stdout, said.stderr, said.exit_code) == ("é😀" + "x" * 3_000_000, "no\n", 0)
    assert "".join(pieces) == said.stdout
    with pytest.raises(CommandExitException) as failure:
        box.commands.run("echo why >&2; exit 3")
    assert (failure.value.exit_code, failure.value.stderr, failure.value.error) == (3, "why\n", "exit status 3")


def test_variables_directory_and_user(box):
    said = box.commands.run(
        'echo "$SHARED/$OWN/$E2B_SANDBOX_ID/$HOME"; pwd', envs={"OWN": "a b"}, cwd="/etc", user="root"
    )
    assert said.stdout == f"by all/a b/{box.sandbox_id}//root\n/etc\n"
    with pytest.raises(InvalidArgumentException, match="/absent"):
        box.commands.run("true", cwd="/absent")
    with pytest.raises(AuthenticationException, match="nobody2"):
        box.commands.run("true", user="nobody2")


def test_a_timeout_ends_the_command(box):
    said, seconds = [], 1
    while not said:  # On a busy machine the timeout can come before the shell has started.
        with pytest.raises(TimeoutException):
            box.commands.run("echo $$; sleep 600", timeout=seconds, on_stdout=said.append)
        seconds *= 2
    until(lambda: box.commands.run(f"kill -0 {int(said[0])} 2>/dev/null; echo $?").stdout == "1\n")


def test_a_command_in_the_background(box):
    started = box.commands.run("sleep 600", background=True, envs={"A": "1"}, user="root")
    box.commands.run(f"kill -0 {started.pid}", user="root")
    started.disconnect()
    (listed,) = (p for p in box.commands.list() if p.pid == started.pid)
    assert (listed.cmd, listed.args, listed.envs) == ("/bin/bash", ["-l", "-c", "sleep 600"], {"A": "1"})
    joined = box.commands.connect(started.pid)
    assert box.commands.kill(started.pid)
    with pytest.raises(CommandExitException) as killed:
        joined.wait()
    assert (killed.value.exit_code, killed.value.error) == (-1, "signal: killed")
    assert not box.commands.kill(started.pid)
    assert not box.commands.kill(999_999)
    with pytest.raises(NotFoundException):
        box.commands.connect(999_999)


def test_input(box):
    reader = box.commands.run("head -n 1", background=True, stdin=True)
    box.commands.send_stdin(reader.pid, "héllo\n")
    assert reader.wait().stdout == "héllo\n"
    assert box.commands.run("cat").stdout == ""


@pytest.mark.newest
def test_input_is_closed(box):
    reader = box.commands.run("wc -c", background=True, stdin=True)
    box.commands.send_stdin(reader.pid, b"\0" * 5_000_000)
    box.commands.close_stdin(reader.pid)
    assert reader.wait().stdout == "5000000\n"


def test_a_terminal(box):
    terminal = box.pty.create(PtySize(rows=10, cols=50), envs={"WORD": "seen"})
    box.pty.resize(terminal.pid, PtySize(rows=33, cols=111))
    box.pty.send_stdin(terminal.pid, b"echo $WORD-$(stty size); exit\n")
    screen = []
    assert terminal.wait(on_pty=screen.append).exit_code == 0
    assert b"seen-33 111" in b"".join(screen)
    assert box.pty.kill(box.pty.create(PtySize(rows=10, cols=50)).pid)


def get(server, sandbox, port, **headers):
    return httpx.get(server.variables["E2B_API_URL"] + "/page", headers={"Host": sandbox.get_host(port), **headers})


def test_a_port(server, box, create):
    private = create(network={"allow_public_traffic": False})
    for sandbox in box, private:
        sandbox.commands.run(
            "cd $(mktemp -d) && echo $E2B_SANDBOX_ID >page && python3 -m http.server 8000 &>/dev/null &"
        )
    until(lambda: get(server, box, 8000).status_code == 200)
    assert get(server, box, 8000).text == box.sandbox_id + "\n"
    assert "port is not open" in get(server, box, 8001).json()["message"]

    assert get(server, private, 8000).status_code == 403
    assert get(server, private, 8000, **{"E2B-Traffic-Access-Token": box.traffic_access_token}).status_code == 403
    token = {"E2B-Traffic-Access-Token": private.traffic_access_token}
    until(lambda: get(server, private, 8000, **token).text == private.sandbox_id + "\n")


def test_a_command_can_be_given_the_environment_that_another_had(box):
    trusted = box.commands.run("printenv SSL_CERT_FILE").stdout.strip()
    assert box.commands.run("echo ran", envs={"SSL_CERT_FILE": trusted}).stdout == "ran\n"
    with pytest.raises(InvalidArgumentException, match="SSL_CERT_FILE"):
        box.commands.run("true", envs={"SSL_CERT_FILE": "/another"})
