import signal
import subprocess

import httpx
import pytest
from e2b import NotFoundException, SandboxException, Template

from server import KEY

pytestmark = pytest.mark.cluster


def test_what_would_lose_files_is_refused(box):
    for call in box.create_snapshot, lambda: Template.build(Template().from_base_image(), "mine"):
        with pytest.raises(Exception, match="saves only /workspace"):
            call()
    (forked,) = box.fork()
    assert isinstance(forked, SandboxException)
    assert "saves only /workspace" in str(forked)


def test_a_pod_that_is_deleted_while_no_server_runs_is_reported_as_lost(server, create):
    made = create()
    pod = subprocess.check_output(["kubectl", "get", "pods", "--output=name"], text=True).split()
    server.stop(signal.SIGKILL)
    subprocess.run(["kubectl", "delete", *(name for name in pod if made.sandbox_id in name)], check=True)
    server.start()
    # The SDK would put its own words in place of the server's.
    url = f"{server.variables['E2B_API_URL']}/sandboxes/{made.sandbox_id}"
    answer = httpx.get(url, headers={"X-Api-Key": KEY}, timeout=600)
    assert answer.status_code == httpx.codes.NOT_FOUND
    assert "its pod was deleted" in answer.json()["message"]
    with pytest.raises(NotFoundException):
        made.set_timeout(100)
    assert made.sandbox_id not in server.made()


def test_a_changed_network_outlasts_the_server(server, create):
    made = create()
    made.update_network({"deny_out": ["0.0.0.0/0"], "allow_out": ["allowed.test"]})
    server.stop()
    server.start()
    assert made.get_info().network["allow_out"] == ["allowed.test"]
    assert "allowed.test" in server.cli("list", "--json")


def test_a_second_server_is_refused(server, tmp_path):
    second = subprocess.run(
        [server.process.args[0], "serve", "--listen", "127.0.0.1:0", "--driver", "kubernetes"],
        env=server.environment | {"XDG_DATA_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert second.returncode != 0
    assert "another server has the namespace" in second.stderr
