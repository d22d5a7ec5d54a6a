"""Runs the suite for each client release over each carrier, then the published Hosts, and prints the results.

Arguments that it does not know go to pytest.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

SUITE = Path(__file__).resolve().parent
ROOT = SUITE.parent.parent
CLIENT = "a13n-envd-client"

# Each release of the client, with the EIP version that it must negotiate.
RELEASES = {"0.8.5": "0.4", "0.5.1": "0.3", "0.4.1": "0.2", "0.2.0": "0.1", "0.0.33": "0.1"}
# Published, but not on every index.
OPTIONAL_RELEASE = "0.8.5"
# Tests of the image itself and of capacity do not depend on the client, so they run with this release alone.
THOROUGH_RELEASE = "0.5.1"
# The keys of targets.TARGETS, which cannot be imported without a client.
TARGETS = ("stdio", "http", "websocket", "image-stdio")
# Each is tested by hosts/test_NAME.py.
HOSTS = {
    "local": "a13n-harness launches the daemon",
    "http": "a13n-harness reaches the image over HTTP",
    "pairing": "a13n-harness-ui pairs with the image",
    "check": "a13n-harness-ui checks its envd and sandbox profiles",
}

PASSED, FAILED, NOTHING_SELECTED = "pass", "FAIL", "-"
PYTEST_NO_TESTS = 5


def install(venv: Path, *packages: str) -> Path:
    """Returns the Python of an environment that holds pytest and the packages."""
    # Files are named from the suite's directory, so that another checkout can use the same environment.
    command: list[str | Path] = [ROOT / ".tools/venv", sys.executable, venv, "-r", "requirements.txt", *packages]
    subprocess.run(command, cwd=SUITE, check=True)
    return venv / "bin/python"


def why_unavailable(release: str) -> str | None:
    ask = [sys.executable, "-m", "pip", "index", "versions", "--retries=1", CLIENT]
    listing = subprocess.run(ask, capture_output=True, text=True, check=False)
    if listing.returncode != 0:
        return "not run: the package index did not answer"
    if release not in listing.stdout.replace(",", " ").split():
        return "not run: the package index does not have this release"
    return None


def run_tests(title: str, python: Path, arguments: Sequence[str]) -> str:
    pytest = [str(python), "-m", "pytest", "--quiet", *arguments]
    done = subprocess.run(pytest, cwd=SUITE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    print(f"== {title}\n{done.stdout}", flush=True)
    return {0: PASSED, PYTEST_NO_TESTS: NOTHING_SELECTED}.get(done.returncode, FAILED)


def print_row(*cells: str) -> None:
    print("".join(f"{cell:<12}" for cell in cells).rstrip())


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--venvs", type=Path, required=True, help="where the Python environments are kept")
    parser.add_argument("--release", action="append", choices=RELEASES, help="only this release; repeatable")
    parser.add_argument("--target", action="append", choices=TARGETS, help="only this target; repeatable")
    parser.add_argument("--host", action="append", choices=HOSTS, help="only this Host; repeatable")
    parser.add_argument("--jobs", type=int, default=min(4, os.process_cpu_count() or 1), help="runs at a time")
    return parser.parse_known_args()


def main() -> int:
    options, pytest_arguments = parse_arguments()
    venvs = options.venvs.resolve()
    clients_chosen = options.release or options.target
    releases = options.release or (RELEASES if clients_chosen or not options.host else ())
    hosts = options.host or (() if clients_chosen else HOSTS)
    targets = options.target or TARGETS

    notes: dict[str, str] = {}
    rows: dict[str, list[Future[str]]] = {release: [] for release in releases}
    host_rows: dict[str, Future[str]] = {}
    with ThreadPoolExecutor(options.jobs) as pool:
        for release, row in rows.items():
            if release == OPTIONAL_RELEASE and (note := why_unavailable(release)):
                notes[release] = note
                continue
            python = install(venvs / f"client-{release}", f"{CLIENT}=={release}")
            selection = [
                "--ignore=hosts",
                *([] if release == THOROUGH_RELEASE else ["-m", "not image and not capacity"]),
            ]
            for target in targets:
                arguments = [f"--target={target}", f"--eip={RELEASES[release]}", *selection, *pytest_arguments]
                row.append(pool.submit(run_tests, f"{CLIENT} {release}, {target}", python, arguments))
        for host in hosts:
            packages = ("-r", "hosts/requirements.txt", "-c", "hosts/constraints.txt")
            arguments = [f"hosts/test_{host}.py", *pytest_arguments]
            host_rows[host] = pool.submit(run_tests, HOSTS[host], install(venvs / "hosts", *packages), arguments)

    if rows:
        print_row("client", "EIP", *targets)
        for release, row in rows.items():
            print_row(release, RELEASES[release], *(cell.result() for cell in row), notes.get(release, ""))
        print()
    for host, cell in host_rows.items():
        print_row(cell.result(), HOSTS[host])

    results = {cell.result() for row in (*rows.values(), host_rows.values()) for cell in row}
    return 0 if PASSED in results and FAILED not in results else 1


if __name__ == "__main__":
    sys.exit(main())
