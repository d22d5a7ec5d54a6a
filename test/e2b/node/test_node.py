import subprocess
from pathlib import Path


def test_the_sdk_for_node():
    """The tests are in sdk.test.ts. They inherit the server's variables."""
    subprocess.run(["node", "--test", "--test-reporter=spec", "sdk.test.ts"], cwd=Path(__file__).parent, check=True)
