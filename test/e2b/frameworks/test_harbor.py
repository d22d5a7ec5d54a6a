"""Harbor builds the task in task/, runs an agent in it and scores that, through its own E2B environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_a_task_is_scored(tmp_path, agent, reward):
    harbor, task = Path(sys.executable).with_name("harbor"), Path(__file__).with_name("task")
    command = [harbor, "run", "--path", task, "--agent", agent, "--env", "e2b", "--jobs-dir", tmp_path / "jobs"]
    subprocess.run(command, env=os.environ | {"HOME": str(tmp_path)}, stdin=subprocess.DEVNULL, check=True)
    (trial,) = (json.loads(path.read_text()) for path in tmp_path.glob("jobs/*/*/result.json"))
    assert trial["exception_info"] is None
    assert trial["verifier_result"]["rewards"] == {"reward": reward}
