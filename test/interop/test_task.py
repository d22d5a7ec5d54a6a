"""What an agent does all day, in the image."""

import hashlib
import random

import pytest
from a13n_envd_client import EIPDeviceConnection
from a13n_envd_client.eip import v1 as eip

from host import Host, argv, open_host, refused

pytestmark = pytest.mark.image

PROJECT = {
    "mean.py": "def mean(values):\n    return sum(values) // len(values)\n",
    "test_mean.py": """\
import unittest

from mean import mean


class MeanTest(unittest.TestCase):
    def test_keeps_fractions(self):
        self.assertEqual(mean([1, 2]), 1.5)
""",
}
FIX = """\
--- a/mean.py
+++ b/mean.py
@@ -1,2 +1,2 @@
 def mean(values):
-    return sum(values) // len(values)
+    return sum(values) / len(values)
"""
CONTROL = """\
Package: greeter
Version: 1.0
Architecture: all
Maintainer: a13n-sandbox
Description: prints a greeting
"""


async def test_fix_a_project_and_serve_it(device: EIPDeviceConnection, host: Host) -> None:
    await host.output("git init -q /tmp/origin")
    for name, text in PROJECT.items():
        await host.write(f"/tmp/origin/{name}", text)
    await host.output("cd /tmp/origin && git add . && git -c user.name=test -c user.email=test@localhost commit -m Add")

    await host.output(argv("git", "clone", "/tmp/origin", "project"))
    await host.output(argv("python3", "-m", "venv", "venv"))
    python = host.path("venv/bin/python")
    assert "/workspace/venv/" in await host.output(argv(python, "-m", "pip", "--version"))

    run_tests = argv(python, "-B", "-m", "unittest", "discover", "project")
    assert "1 != 1.5" in (await host.run(run_tests)).stderr
    assert await host.search("project", r"// len\(") == [
        (host.path("project/mean.py"), 2, "    return sum(values) // len(values)")
    ]
    await host.patch("project/mean.py", FIX)
    tested = await host.run(run_tests)
    assert (tested.status.exit_code, "Ran 1 test" in tested.stderr) == (0, True), tested

    await host.start(argv(python, "-m", "http.server", "--bind=127.0.0.1", "--directory=project", "8000"))
    await host.wait_for_port(8000, eip.DesiredPortStatus.LISTENING)
    assert "sum(values) / len" in await host.output("curl --silent --fail http://127.0.0.1:8000/mean.py")
    await host.session.close()

    later = await open_host(device)
    assert await later.output("git -C project status --short") == " M mean.py"
    assert await later.output("ss --no-header --listening --tcp") == ""


async def test_upload_and_download_100_mib(host: Host) -> None:
    source, sent, received = random.Random(0), hashlib.sha256(), hashlib.sha256()
    async with host.session.open_writer(host.path("big"), mode="create") as writer:
        for _ in range(100):
            chunk = source.randbytes(1 << 20)
            sent.update(chunk)
            await writer.write(chunk)
        await writer.commit()
    assert (
        await host.output("stat -c '%s %u:%g' big; sha256sum big") == f"{100 << 20} 1000:1000\n{sent.hexdigest()}  big"
    )

    async with host.session.open_reader(host.path("big")) as reader:
        async for chunk in reader:
            received.update(chunk)
    assert received.digest() == sent.digest()


async def test_a_package_installed_with_sudo_is_there_in_the_next_session(
    device: EIPDeviceConnection, host: Host
) -> None:
    await host.output("mkdir -p greeter/DEBIAN greeter/usr/bin")
    await host.write("greeter/DEBIAN/control", CONTROL)
    await host.write("greeter/usr/bin/greet", "#!/bin/sh\necho hello\n")
    await host.output("chmod +x greeter/usr/bin/greet && dpkg-deb --root-owner-group --build greeter")

    assert (await host.run("apt-get install --yes ./greeter.deb")).status.exit_code == 100
    await host.output("sudo -n apt-get install --yes ./greeter.deb")
    await host.session.close()

    later = await open_host(device)
    assert await later.output(argv("greet")) == "hello"


async def test_file_calls_stay_unprivileged_after_sudo(host: Host) -> None:
    assert await host.output("id -u; sudo -n id -u") == "1000\n0"
    await host.output("sudo -n sh -c 'umask 077; echo secret >root-only'")

    with refused(eip.ErrorType.DENIED):
        await host.read("root-only")
    with refused(eip.ErrorType.DENIED):
        async with host.session.open_reader(host.path("root-only")):
            pass
    with refused(eip.ErrorType.DENIED):
        await host.write("/etc/planted", "")
