"""Serves the code interpreter of E2B's SDKs, with a Jupyter kernel for each context.

It returns once it listens, and goes on in the background. It checks no token: the port is on the sandbox's loopback,
and `a13n-sandbox serve` admits only those who have one.
"""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from queue import Empty
from typing import Any, NoReturn

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from tornado import httpserver, iostream, netutil, web

PORT = 49999
HOME = "/home/user"
FORMATS = {
    "application/javascript": "javascript",
    "application/json": "json",
    "application/pdf": "pdf",
    "image/jpeg": "jpeg",
    "image/png": "png",
    "image/svg+xml": "svg",
    "text/html": "html",
    "text/latex": "latex",
    "text/markdown": "markdown",
    "text/plain": "text",
}
COLOR = re.compile(r"\x1b\[[0-9;]*m")
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

Json = dict[str, Any]


def refuse(status: int, message: str) -> NoReturn:
    raise web.HTTPError(status, "%s", message)


def result_of(bundle: Json, is_main: bool) -> Json:
    result = {FORMATS[kind]: value for kind, value in bundle.items() if kind in FORMATS}
    # Programs written for E2B expect a string without the quotes of its repr.
    if quoted := re.fullmatch(r"'([^']*)'|\"([^\"]*)\"", result.get("text", "")):
        result["text"] = quoted[0][1:-1]
    extra = {kind: value for kind, value in bundle.items() if kind not in FORMATS}
    return result | {"type": "result", "is_main_result": is_main, "extra": extra}


def event_of(kind: str, content: Json) -> Json | None:
    """Returns what the SDKs are told of a kernel's message, if anything."""
    match kind:
        case "stream":
            return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
        case "display_data" | "execute_result":
            return result_of(content["data"], is_main=kind == "execute_result")
        case "error":
            traceback = COLOR.sub("", "\n".join(content["traceback"]))
            return {"type": "error", "name": content["ename"], "value": content["evalue"], "traceback": traceback}
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    return None


def setting_and_restoring(language: str, variables: Mapping[str, str]) -> tuple[str, str]:
    """Returns the code that sets variables for one cell, and the code that puts back what was there."""
    if not variables:
        return "", ""
    if not all(VARIABLE_NAME.fullmatch(name) and isinstance(value, str) for name, value in variables.items()):
        refuse(400, "envs takes names of letters, digits and _, and strings as values")
    if language == "python":
        environ, names = "__import__('os').environ", list(variables)
        return (
            f"_a13n_kept = {{n: v for n, v in {environ}.items() if n in {names!r}}}; {environ}.update({variables!r})",
            f"[{environ}.pop(n, None) for n in {names!r}]; {environ}.update(_a13n_kept); del _a13n_kept",
        )
    if language == "bash":
        listed = " ".join(variables)
        return (
            f"_a13n_kept=$(declare -p {listed} 2>/dev/null); export "
            + " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items()),
            f'unset {listed}; eval "$_a13n_kept"; unset _a13n_kept',
        )
    refuse(400, f"envs is offered for python and bash, and not for {language}")


def kernel_for(language: str) -> str:
    kernels = {found["spec"]["language"].lower(): name for name, found in KernelSpecManager().get_all_specs().items()}
    if language not in kernels:
        refuse(400, f"no Jupyter kernel for {language!r} is installed: this sandbox has {', '.join(sorted(kernels))}")
    return str(kernels[language])


class Context:
    """A kernel, which runs one cell at a time. Whoever calls run holds turn."""

    def __init__(self, language: str, cwd: str) -> None:
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self.turn = asyncio.Lock()
        self.kernel_name = kernel_for(language)
        self.kernel: AsyncKernelManager | None = None

    def describe(self) -> Json:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def start(self) -> None:
        """Does nothing while the kernel lives. The caller holds turn."""
        if self.kernel and await self.kernel.is_alive():
            return
        await self.stop()
        # Unix sockets, since a TCP port of a sandbox is open to whoever knows its ID.
        folder = tempfile.mkdtemp(prefix="kernel-")
        kernel = AsyncKernelManager(
            kernel_name=self.kernel_name, transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/json"
        )
        await kernel.start_kernel(cwd=self.cwd)
        self.kernel, self.client = kernel, kernel.client()
        self.client.start_channels(stdin=False, hb=False, control=False)
        await self.client.wait_for_ready()

    async def stop(self) -> None:
        """Ends a cell that is running too."""
        if kernel := self.kernel:
            self.kernel = None
            await kernel.shutdown_kernel(now=True)
            shutil.rmtree(os.path.dirname(kernel.connection_file), ignore_errors=True)

    async def run(self, code: str, given_up: asyncio.Event, silent: bool = False) -> AsyncIterator[Json]:
        """Interrupts the cell once given_up is set."""
        kernel, is_interrupted = self.kernel, False
        request = self.client.execute(code, silent=silent, allow_stdin=False, stop_on_error=False)
        while kernel and kernel is self.kernel:
            if given_up.is_set() and not is_interrupted:
                is_interrupted = True
                await kernel.interrupt_kernel()
            try:
                message = await self.client.get_iopub_msg(timeout=0.2)
            except Empty:
                if await kernel.is_alive():
                    continue
                break
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                while await self.client.shell_channel.msg_ready():
                    await self.client.get_shell_msg()  # A reply repeats what was published.
                return
            if event := event_of(message["msg_type"], message["content"]):
                yield event
            await asyncio.sleep(0)  # A cell that prints without end must not hold up other requests.
        why = "The kernel has ended, and its state is lost"
        yield {"type": "error", "name": "DeadKernelError", "value": why, "traceback": ""}

    async def run_unseen(self, code: str) -> None:
        if code:
            async for _ in self.run(code, asyncio.Event(), silent=True):
                pass


contexts: dict[str, Context] = {}
# The context of the cells that name a language and no context.
defaults: dict[str, Context] = {}


def new_context(language: str, cwd: str) -> Context:
    if not os.path.isdir(cwd):
        refuse(400, f"cwd {cwd!r} is not a directory")
    context = Context(language, cwd)
    contexts[context.id] = context
    return context


def default_context(language: str) -> Context:
    if language not in defaults or defaults[language].id not in contexts:
        defaults[language] = new_context(language, HOME)
    return defaults[language]


def find_context(context_id: str) -> Context:
    return contexts.get(context_id) or refuse(404, f"the context {context_id!r} was not found")


class Handler(web.RequestHandler):
    def initialize(self) -> None:
        self.client_left = asyncio.Event()

    def on_connection_close(self) -> None:
        self.client_left.set()

    def prepare(self) -> None:
        try:
            self.fields = json.loads(self.request.body or "{}")
        except ValueError:
            self.fields = None
        if not isinstance(self.fields, dict):
            refuse(400, "the body is not a JSON object")

    def text(self, name: str) -> str:
        value = self.fields.get(name) or ""
        return value if isinstance(value, str) else refuse(400, f"{name} is not a string")

    def language(self) -> str:
        return self.text("language").lower() or "python"

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1]
        self.finish({"code": status_code, "message": error.args[-1] if error.args else str(error)})


class Execute(Handler):
    async def post(self) -> None:
        code, context_id, variables = self.text("code"), self.text("context_id"), self.fields.get("env_vars") or {}
        if context_id and self.text("language"):
            refuse(400, "give a context or a language, and not both")
        if not isinstance(variables, dict):
            refuse(400, "env_vars is not an object")
        context = find_context(context_id) if context_id else default_context(self.language())
        setting, restoring = setting_and_restoring(context.language, variables)
        await self.send()  # The SDKs wait less long for the headers than for the cell.
        async with context.turn:
            if context.id not in contexts:
                await self.send({"type": "error", "name": "DeadKernelError", "value": "Removed", "traceback": ""})
                return
            await context.start()
            if self.client_left.is_set():
                return
            await context.run_unseen(setting)
            async for event in context.run(code, self.client_left):
                await self.send(event)
            await context.run_unseen(restoring)
        await self.send({"type": "end_of_execution"})

    async def send(self, *events: Json) -> None:
        if not self.client_left.is_set():
            self.write("".join(json.dumps(event) + "\n" for event in events))
            with suppress(iostream.StreamClosedError):
                await self.flush()


class Contexts(Handler):
    def get(self) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps([context.describe() for context in contexts.values()]))

    async def post(self) -> None:
        context = new_context(self.language(), self.text("cwd") or HOME)
        async with context.turn:
            await context.start()
        self.write(context.describe())


class OneContext(Handler):
    async def delete(self, context_id: str) -> None:
        context = contexts.pop(find_context(context_id).id)
        await context.stop()
        async with context.turn:
            await context.stop()  # It may have been starting.


class Restart(Handler):
    async def post(self, context_id: str) -> None:
        context = find_context(context_id)
        await context.stop()
        async with context.turn:
            await context.start()


async def serve(listeners: list[socket.socket]) -> None:
    application = web.Application(
        [
            ("/execute", Execute),
            ("/contexts", Contexts),
            ("/contexts/([^/]+)", OneContext),
            ("/contexts/([^/]+)/restart", Restart),
        ]
    )
    httpserver.HTTPServer(application).add_sockets(listeners)
    first = default_context("python")
    async with first.turn:
        await first.start()
    await asyncio.Event().wait()


def main() -> None:
    listeners = netutil.bind_sockets(PORT, "127.0.0.1")
    if os.fork():
        return
    os.setsid()
    with tempfile.NamedTemporaryFile(prefix="code-interpreter-", suffix=".log", delete=False) as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    asyncio.run(serve(listeners))


if __name__ == "__main__":
    main()
