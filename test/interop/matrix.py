"""Runs the suite for each client release against each target, and prints a table of the results.

Arguments that it does not know go to pytest.
"""

import argparse
import subprocess
import sys
from pathlib import Path

SUITE = Path(__file__).resolve().parent
ROOT = SUITE.parent.parent

# Each release of a13n-envd-client, with the EIP version that it must negotiate.
RELEASES = {"0.5.1": "0.3", "0.4.1": "0.2"}
# The keys of targets.TARGETS, which cannot be imported without a client.
TARGETS = ("bare-stdio", "image-stdio")


def install(venvs: Path, release: str) -> Path:
    """Returns the Python of an environment that holds the release."""
    venv = venvs / f"client-{release}"
    packages = ["-r", str(SUITE / "requirements.txt"), f"a13n-envd-client=={release}"]
    subprocess.run([ROOT / ".tools/venv", sys.executable, venv, *packages], check=True)
    return venv / "bin/python"


def passes(python: Path, release: str, target: str, pytest_arguments: list[str]) -> bool:
    print(f"\n== a13n-envd-client {release}, {target}", flush=True)
    options = [f"--target={target}", f"--eip={RELEASES[release]}", *pytest_arguments]
    return subprocess.run([python, "-m", "pytest", "--quiet", *options], cwd=SUITE, check=False).returncode == 0


def print_row(*cells: str) -> None:
    print("".join(f"{cell:<16}" for cell in cells).rstrip())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--venvs", type=Path, required=True, help="where each release's environment is kept")
    parser.add_argument("--release", action="append", choices=RELEASES, help="only this release; repeatable")
    parser.add_argument("--target", action="append", choices=TARGETS, help="only this target; repeatable")
    options, pytest_arguments = parser.parse_known_args()
    targets = options.target or TARGETS

    results: dict[str, list[bool]] = {}
    for release in options.release or RELEASES:
        python = install(options.venvs.resolve(), release)
        results[release] = [passes(python, release, target, pytest_arguments) for target in targets]

    print()
    print_row("client", "EIP", *targets)
    for release, row in results.items():
        print_row(release, RELEASES[release], *("pass" if passed else "FAIL" for passed in row))
    return 0 if all(all(row) for row in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
