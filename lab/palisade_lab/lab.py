"""Starts the controller, on the host's kernel or in a guest, and calls into it."""

import contextlib
import functools
import itertools
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Literal, ParamSpec, Self, TypeVar, cast

from palisade_lab import guest
from palisade_lab.base import AGENT, SYSTEM_PATH, LabError, program
from palisade_lab.channel import Channel, Kind
from palisade_lab.inside import controller, machine

P = ParamSpec("P")
T = TypeVar("T")

CALL_TIMEOUT = 900
ESP_PROBE = (
    "xfrm state add src 192.0.2.1 dst 192.0.2.2 proto esp spi 256 mode tunnel"
    f" aead rfc4106(gcm(aes)) 0x{'01' * 20} 128"
)


def _isolated(*command: str) -> list[str]:
    namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return [program("unshare"), *namespaces, *command]


@functools.cache
def host_suffices(ipsec: bool) -> bool:
    """Whether we may make namespaces here, and, if asked, whether the kernel has ESP."""
    test = ESP_PROBE if ipsec else "link add type veth"
    command = _isolated(program("ip"), *test.split())
    return subprocess.run(command, capture_output=True).returncode == 0


def _controller_command() -> list[str]:
    start = (
        f"import sys; sys.path.append({str(Path(__file__).resolve().parents[1])!r});"
        "from palisade_lab.inside.controller import main; main()"
    )
    return _isolated(str(Path(sys.executable).resolve()), "-I", "-S", "-c", start)


class Remote:
    """Stands for an object in the controller: method calls go there, and so does a pickle."""

    def __init__(self, lab: "Lab", handle: int) -> None:
        self._lab = lab
        self._handle = handle

    def __getattr__(self, method: str) -> Callable[..., object]:
        return functools.partial(self._lab.call, controller.invoke, self._handle, method)

    def __reduce__(self) -> tuple[Callable[[int], object], tuple[int]]:
        return controller.lookup, (self._handle,)


class Lab:
    """A kernel to build networks on. All that it holds ends with it, or with this process."""

    def __init__(
        self,
        ipsec: bool = True,
        agent: Path = AGENT,
        kernel: Literal["host", "guest"] | None = None,
    ) -> None:
        self.ipsec = ipsec
        self.kernel = kernel or ("host" if host_suffices(ipsec) else "guest")
        self.emulated = False
        """Whether the guest runs without KVM, so that its times are the emulator's."""
        self.on_datagram: dict[int, Callable[[int, bytes], None]] = {}
        self._agent = agent
        self._numbers = itertools.count(1)
        self._calls: dict[int, Future[bytes]] = {}
        self._ended = False
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as resources:
            self._console = resources.enter_context(tempfile.TemporaryFile())
            self._socket, inner = socket.socketpair()
            resources.enter_context(self._socket)
            with inner:
                self.process = self._launch(inner)
            self.channel = Channel(self._socket.fileno())
            self._reader = threading.Thread(target=self._dispatch, daemon=True)
            self._reader.start()
            resources.callback(self._shut_down)
            self.call(int)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _launch(self, channel: socket.socket) -> "subprocess.Popen[bytes]":
        with contextlib.ExitStack() as files:
            command = _controller_command()
            inherited = []
            if self.kernel == "guest":
                initrd = files.enter_context(tempfile.TemporaryFile())
                command = guest.boot_command(command, initrd, channel.fileno())
                self.emulated = guest.EMULATOR in command
                inherited = [initrd.fileno(), channel.fileno()]
            # In a session of its own, Ctrl-C reaches only us, and we end it in good order.
            return subprocess.Popen(
                command,
                stdin=channel.fileno() if self.kernel == "host" else subprocess.DEVNULL,
                stdout=self._console,
                stderr=self._console,
                pass_fds=inherited,
                cwd="/",
                env={"PATH": SYSTEM_PATH},
                start_new_session=True,
            )

    def _shut_down(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
        if self.kernel == "host":
            # The controller exits by itself, and `unshare` only after all the lab's processes.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        self.process.kill()
        self.process.wait()
        self._reader.join()

    def _dispatch(self) -> None:
        for kind, tag, body in self.channel:
            if kind is Kind.DATAGRAM:
                if deliver := self.on_datagram.get(tag >> 16):
                    deliver(tag & 0xFFFF, body)
            elif kind is Kind.RESULT:
                self._calls.pop(tag).set_result(body)
            else:
                self._calls.pop(tag).set_exception(LabError(body.decode()))
        self._ended = True
        for call in list(self._calls.values()):
            call.set_exception(self._obituary())

    def _obituary(self) -> LabError:
        if self._console.closed:
            return LabError("the lab has been closed")
        self._console.seek(0)
        last_words = self._console.read()[-4000:].decode(errors="replace")
        return LabError(f"the lab's controller has ended:\n{last_words}")

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call an importable function inside the lab."""
        request = pickle.dumps((function, args, kwargs))
        tag = next(self._numbers)
        answer = self._calls[tag] = Future[bytes]()
        if self._ended:
            raise self._obituary()
        with contextlib.suppress(ConnectionError):  # the reader will report it
            self.channel.send(Kind.CALL, tag, request)
        return cast(T, pickle.loads(answer.result(CALL_TIMEOUT)))

    def create(self, factory: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Make an object inside the lab. It lives until its `close` is called."""
        handle = next(self._numbers)
        make: Callable[..., Any] = controller.create
        self.call(make, handle, factory, *args, **kwargs)
        return cast(T, Remote(self, handle))

    def install(self, path: Path) -> str:
        """Copy a program into the lab, where neither a rebuild nor the guest's cache affects it."""
        if not path.is_file():
            raise LabError(f"{path} does not exist. Run `make build`.")
        return self.call(machine.install, path.name, path.read_bytes())

    @functools.cached_property
    def agent(self) -> str:
        """The agent's path inside the lab."""
        return self.install(self._agent)
