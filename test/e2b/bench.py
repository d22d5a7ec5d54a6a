"""The SDKs' side of `make bench`. Each line names a case, and is answered with its time in nanoseconds."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import docker
from e2b import Sandbox

AT_ONCE = 50
HOUR = 3600


def main(image: str, cleanups: ExitStack) -> None:
    engine = docker.from_env()

    def create(_: int = 0) -> Sandbox:
        made = Sandbox.create(timeout=HOUR, request_timeout=HOUR)  # The first builds the template.
        cleanups.callback(made.kill)
        return made

    def life() -> None:
        with Sandbox.create() as made:
            made.commands.run("true")

    def docker_life() -> None:
        made = engine.containers.run(image, ["sleep", "infinity"], detach=True)
        made.exec_run("true")
        made.remove(force=True)

    def fill(count: str) -> None:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for made in pool.map(create, range(1, int(count))):
                made.commands.run("true")

    sandbox = create()
    container = engine.containers.run(image, ["sleep", "infinity"], detach=True)
    cleanups.callback(container.remove, force=True)
    cases: dict[str, Callable[..., object]] = {
        "life": life,
        "docker-life": docker_life,
        "command": lambda: sandbox.commands.run("true"),
        "docker-command": lambda: container.exec_run("true"),
        "fill": fill,
    }
    for line in sys.stdin:
        name, *arguments = line.split()
        start = time.perf_counter_ns()
        cases[name](*arguments)
        print(time.perf_counter_ns() - start, flush=True)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(sys.argv[1], stack)
