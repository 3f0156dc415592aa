"""A node as the controller sees it: two namespaces, a directory and some processes."""

import ctypes
import fcntl
import os
import shlex
import shutil
import socket
import struct
import subprocess
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from palisade_lab.base import SYSTEM_PATH, LabError, eventually

CLONE_FS, CLONE_NEWNS, CLONE_NEWNET = 0x200, 0x20000, 0x40000000
MS_BIND, MS_REC, MNT_DETACH = 0x1000, 0x4000, 2
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
IFA_F_TENTATIVE = 0x40
SO_RCVBUFFORCE = 33

PROGRAMS = Path("/run/bin")
ENVIRONMENT = {"PATH": SYSTEM_PATH, "HOME": "/run", "TMPDIR": "/run", "LC_ALL": "C.UTF-8"}

# New namespaces inherit some of these from the host, and the others make results depend on time.
SYSCTLS = {
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
    "ipv4/icmp_ratemask": 0,
    "ipv6/icmp/ratelimit": 0,
    "ipv6/auto_flowlabels": 0,
    "ipv6/conf/all/accept_dad": 0,
    "ipv6/conf/default/accept_dad": 0,
    "ipv6/conf/default/router_solicitations": 0,
}

_libc = ctypes.CDLL(None, use_errno=True)


def _syscall(name: str, *args: object) -> None:
    if getattr(_libc, name)(*args) != 0:
        raise LabError(f"{name}{args}: {os.strerror(ctypes.get_errno())}")


def _mount(
    source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = ""
) -> None:
    paths = os.fsencode(source), os.fsencode(target)
    _syscall("mount", *paths, kind.encode(), ctypes.c_ulong(flags), options.encode())


def _raise_loopback() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def prepare() -> None:
    """Give the controller its scratch space, which exists only in its mount namespace."""
    _mount("lab", "/run", "tmpfs")
    PROGRAMS.mkdir()
    _raise_loopback()


def install(name: str, content: bytes) -> str:
    path = Path(tempfile.mkdtemp(dir=PROGRAMS), name)
    path.write_bytes(content)
    path.chmod(0o755)
    return str(path)


def run(argv: Sequence[str], stdin: str = "", check: bool = True, timeout: float = 120) -> str:
    """Run a command in this thread's namespaces, and return all that it printed."""
    try:
        done = subprocess.run(
            argv,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=ENVIRONMENT,
            errors="replace",
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LabError(f"{shlex.join(argv)}: {error}") from error
    if check and done.returncode:
        raise LabError(f"{shlex.join(argv)} exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def connect(cables: Sequence[Sequence[tuple["Machine", str, int]]]) -> None:
    """Make veth pairs. Each end is a machine, an interface name and an ifIndex."""
    commands = []
    for cable in cables:
        near, far = (f"name {name} index {n} netns {owner.net_path}" for owner, name, n in cable)
        commands.append(f"link add {near} type veth peer {far}")
    run(["ip", "-batch", "-"], "\n".join(commands))


class Machine:
    def __init__(self, forwarding: bool) -> None:
        self._forwarding = forwarding
        self._root = Path(tempfile.mkdtemp(dir="/run"))
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._disks: list[Path] = []
        (self._root / "disk/log").mkdir(parents=True)
        self._boot()

    def _boot(self) -> None:
        _syscall("unshare", CLONE_NEWNS | CLONE_NEWNET)
        self._net = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self._mounts = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)
        memory = Path(tempfile.mkdtemp(dir=self._root))
        for shared in (PROGRAMS, self._root / "disk"):
            (memory / shared.name).mkdir()
            _mount(shared, memory / shared.name, flags=MS_BIND | MS_REC)
        (memory / "boot_id").write_text(f"{uuid.uuid4()}\n")
        _mount(memory / "boot_id", "/proc/sys/kernel/random/boot_id", flags=MS_BIND)
        _mount(memory, "/run", flags=MS_BIND | MS_REC)
        _mount("sysfs", "/sys", "sysfs")
        forwarding = dict.fromkeys(
            ["ipv4/ip_forward", "ipv6/conf/all/forwarding"], int(self._forwarding)
        )
        for name, value in (SYSCTLS | forwarding).items():
            Path("/proc/sys/net", name).write_text(str(value))
        _raise_loopback()

    def _halt(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()
        self._processes.clear()
        os.close(self._net)
        os.close(self._mounts)

    def reboot(self) -> None:
        self._halt()
        self._boot()

    def close(self) -> None:
        self._halt()
        for disk in self._disks:
            _syscall("umount2", bytes(disk), MNT_DETACH)
        shutil.rmtree(self._root)

    def add_disk(self, name: str, megabytes: int) -> Path:
        """Where the controller sees what will be /run/disk/NAME after the next reboot."""
        path = self._root / "disk" / name
        path.mkdir(exist_ok=True)
        _mount(name, path, "tmpfs", options=f"size={megabytes}m,mode=700")
        self._disks.append(path)
        return path

    @property
    def net_path(self) -> str:
        return f"/proc/1/fd/{self._net}"

    def _enter(self) -> None:
        _syscall("unshare", CLONE_FS)  # a thread that shares its root cannot change it
        _syscall("setns", self._mounts, CLONE_NEWNS)
        _syscall("setns", self._net, CLONE_NEWNET)

    def open_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        _syscall("setns", self._net, CLONE_NEWNET)
        return socket.socket(family, kind | socket.SOCK_NONBLOCK, protocol)

    def lend_socket(self, family: int, kind: int) -> socket.socket:
        """Unlike `open_socket`, this leaves the thread in the namespace where it was."""
        with Path("/proc/thread-self/ns/net").open("rb", buffering=0) as home:
            try:
                return self.open_socket(family, kind)
            finally:
                _syscall("setns", home.fileno(), CLONE_NEWNET)

    def run(self, argv: Sequence[str], stdin: str, check: bool, timeout: float) -> str:
        self._enter()
        return run(argv, stdin, check, timeout)

    def read(self, path: str) -> str:
        self._enter()
        return Path(path).read_text(errors="replace")

    def write(self, path: str, text: str) -> None:
        self._enter()
        if not any(map(Path(path).resolve().is_relative_to, ["/run", "/proc/sys/net"])):
            raise LabError(f"{path} belongs to the host. Write under /run or /proc/sys/net.")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)

    def await_links(self, interfaces: Sequence[str]) -> None:
        """Wait for link-local addresses, without which IPv6 cannot find its neighbours."""

        def ready() -> bool:
            rows = [
                line.split() for line in self.read("/proc/thread-self/net/if_inet6").splitlines()
            ]
            tentative = any(
                int(row[4], 16) & IFA_F_TENTATIVE for row in rows if row[5] in interfaces
            )
            linked = {row[5] for row in rows if row[0].startswith("fe80")}
            return linked >= set(interfaces) and not tentative

        eventually(ready, f"{', '.join(interfaces)} to come up")

    def spawn(self, name: str, argv: Sequence[str], environment: Mapping[str, str]) -> None:
        if name in self._processes and self.status(name) is None:
            raise LabError(f"{name} is already running")
        self._enter()
        with open(f"/run/disk/log/{name}", "ab") as log:
            self._processes[name] = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**ENVIRONMENT, **environment},
            )

    def status(self, name: str) -> int | None:
        """The exit status of a process, or None while it runs."""
        return self._processes[name].poll()

    def pid(self, name: str) -> int:
        return self._processes[name].pid

    def signal(self, name: str, number: int) -> None:
        self._processes[name].send_signal(number)

    def wait(self, name: str, timeout: float) -> int:
        try:
            return self._processes[name].wait(timeout)
        except subprocess.TimeoutExpired:
            raise LabError(f"{name} did not exit within {timeout:g} s") from None

    def listens(self, path: str) -> bool:
        """Whether something accepts connections at a Unix socket."""
        self._enter()
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(path) == 0

    def remove(self, path: str) -> None:
        self._enter()
        Path(path).unlink(missing_ok=True)
