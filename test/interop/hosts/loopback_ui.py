"""Runs a13n-harness-ui, and ends it at its first attempt to reach anything but loopback."""

import os
import sys
from importlib.metadata import entry_points

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def stay_on_loopback(event: str, arguments: tuple[object, ...]) -> None:
    match event, arguments:
        case ("socket.getaddrinfo", (str() | bytes() as host, *_)) | (
            "socket.connect" | "socket.sendto",
            (_, (str() as host, *_)),
        ) if os.fsdecode(host) not in LOOPBACK:
            print(f"a13n-harness-ui tried to reach {host!r}", file=sys.stderr, flush=True)
            os._exit(1)


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    entry_points(group="console_scripts")["a13n-harness-ui"].load()()
