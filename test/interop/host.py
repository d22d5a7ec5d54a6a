"""Short ways to make the calls that many tests need, all through the published client."""

import base64
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from a13n_envd_client import EIPDeviceConnection, EIPMethodError, EIPSession
from a13n_envd_client.eip import v1 as eip

from carriers import PATIENCE_SECONDS


def context() -> eip.EIPCallContext:
    return eip.EIPCallContext(operation_id=uuid.uuid4().hex, timeout_ms=PATIENCE_SECONDS * 1000)


def encoded(data: bytes) -> eip.EncodedBytes:
    return eip.EncodedBytes(encoding="base64", data=base64.b64encode(data).decode().rstrip("="))


def shell(script: str, *, wall_time_ms: int | None = None, keep_stdin_open: bool = False) -> eip.CommandRequest:
    return eip.CommandRequest(
        command=eip.ShellCommand(kind="shell", profile_id="default", script=script),
        limits=eip.CommandLimits(wall_time_ms=wall_time_ms),
        keep_stdin_open=keep_stdin_open,
    )


def argv(executable: str | eip.EIPPath, *arguments: str) -> eip.CommandRequest:
    spec = (
        eip.ExecutableName(kind="name", name=executable)
        if isinstance(executable, str)
        else eip.ExecutablePath(kind="path", path=executable)
    )
    return eip.CommandRequest(command=eip.ArgvCommand(kind="argv", executable_spec=spec, arguments=arguments))


@contextmanager
def refused(error_type: eip.ErrorType) -> Iterator[None]:
    with pytest.raises(EIPMethodError) as caught:
        yield
    assert caught.value.error.data.error_type == error_type, caught.value


@dataclass(frozen=True)
class Finished:
    status: eip.ProcessStatus
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Host:
    """One Session. Relative paths start at its working directory."""

    session: EIPSession

    @property
    def client(self) -> eip.EIPClient:
        return self.session.client

    def path(self, name: str = ".") -> eip.EIPPath:
        return eip.EIPPath(path=posixpath.normpath(posixpath.join(self.session.descriptor.working_directory, name)))

    async def drain(self, output: eip.OutputInfo) -> bytes:
        return b"".join([page async for page in self.session.open_output(output.reference, observed=output)])

    async def run(self, command: str | eip.CommandRequest, call: eip.EIPCallContext | None = None) -> Finished:
        request = shell(command) if isinstance(command, str) else command
        result = await self.client.shell_exec(eip.ShellExecParams(context=call or context(), request=request))
        stdout, stderr = await self.drain(result.output.stdout), await self.drain(result.output.stderr)
        return Finished(result.status, stdout.decode(), stderr.decode())

    async def output(self, command: str | eip.CommandRequest) -> str:
        """Runs a command that must succeed, and returns its stdout less the last newline."""
        finished = await self.run(command)
        assert finished.status.exit_code == 0, finished
        return finished.stdout.removesuffix("\n")

    async def start(self, request: eip.CommandRequest) -> eip.ProcessInfo:
        return (await self.client.process_start(eip.ProcessStartParams(context=context(), request=request))).process

    async def first_line(self, process: eip.ProcessInfo) -> str:
        seen = b""
        async for page in self.session.open_output(process.output.stdout.reference):
            seen += page
            if b"\n" in seen:
                return seen.partition(b"\n")[0].decode()
        raise AssertionError(f"the process ended after {seen!r}: {await self.drain(process.output.stderr)!r}")

    async def wait(self, process: eip.ProcessInfo) -> eip.ProcessStatus:
        params = eip.ProcessWaitParams(
            context=context(), handle=process.handle, condition=eip.ProcessWaitCondition.TREE_CLEANED
        )
        return (await self.client.process_wait(params)).process.status

    async def signal(self, process: eip.ProcessInfo, signal: eip.RequestedProcessSignal) -> None:
        params = eip.ProcessSignalParams(context=context(), handle=process.handle, signal=signal)
        assert (await self.client.process_signal(params)).accepted

    async def kill(self, process: eip.ProcessInfo) -> eip.ProcessStatus:
        params = eip.ProcessKillParams(context=context(), handle=process.handle)
        return (await self.client.process_kill(params)).process.status

    async def cancel(self, call: eip.EIPCallContext) -> None:
        params = eip.OperationCancelParams(context=context(), target_operation_id=call.operation_id)
        assert (await self.client.operation_cancel(params)).status == eip.OperationCancelStatus.CANCELLATION_REQUESTED

    async def wait_for_port(self, port: int, status: eip.DesiredPortStatus) -> eip.PortObservation:
        target = eip.PortTarget(protocol="tcp", address=eip.PortAddress.LOOPBACK, port=port)
        params = eip.PortWaitParams(context=context(), target=target, desired_status=status)
        return (await self.client.port_wait(params)).observation

    async def write(self, name: str, text: str) -> None:
        params = eip.FileWriteTextParams(
            context=context(), path=self.path(name), mode=eip.FileWriteMode.UPSERT, text=text
        )
        assert (await self.client.file_write_text(params)).bytes_written == len(text.encode())

    async def read(self, name: str) -> str:
        params = eip.FileReadTextParams(context=context(), path=self.path(name), line_limit=1000, max_line_length=1000)
        result = await self.client.file_read_text(params)
        assert not result.has_more
        return result.text

    async def patch(self, name: str, patch: str) -> None:
        params = eip.FilePatchTextParams(
            context=context(), path=self.path(name), patch_format="unified_diff", patch=patch
        )
        assert (await self.client.file_patch_text(params)).hunks_applied == patch.count("@@ -")

    async def search(self, root: str, pattern: str) -> list[tuple[eip.EIPPath, int, str]]:
        params = eip.FileSearchParams(
            context=context(), root=self.path(root), query=pattern, mode=eip.SearchMode.REGEX, max_line_length=200
        )
        return [(m.path, m.line_number, m.preview) for m in (await self.client.file_search(params)).matches]


async def open_host(device: EIPDeviceConnection) -> Host:
    """Opens a Session, which closes with the connection at the latest."""
    return Host(await device.open_session(readiness_timeout=PATIENCE_SECONDS))
