"""A minimal Debian made by debootstrap, and a way to run it as one of the lab's gateways."""

import contextlib
import fcntl
import hashlib
import os
import platform
import secrets
import shutil
import subprocess

from palisade_lab import eventually
from palisade_lab.base import cache_dir, program

# $1 is the cached tree, which an overlay keeps as it is, and $2 the directory of the changes.
MOUNT = """
set -e
mkdir -p "$2/upper" "$2/work" "$2/root"
mount -t overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/work" tree "$2/root"
root=$2/root
shift 2
"""
# As an image is built: with the machine's network for apt, and no service manager.
CHROOT = """
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
for file in /etc/hosts /etc/resolv.conf; do cp -L --remove-destination $file "$root$file"; done
exec chroot "$root" "$@"
"""
# systemd gets a control group of its own, which goes when it does.
CONTAIN = """
group=/sys/fs/cgroup/$1
shift
mount -t cgroup2 none /sys/fs/cgroup
mkdir "$group"
trap 'find "$group" -depth -type d -delete' EXIT
trap : TERM
sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" systemd-nspawn --quiet --register=no \\
    --keep-unit --link-journal=no --resolv-conf=off --timezone=off --console=pipe \\
    --capability=CAP_NET_ADMIN,CAP_BPF --system-call-filter=bpf --directory="$root" "$@" &
echo $! >/run/nspawn.pid
wait $!
"""


def bootstrap(packages):
    """The tree with those packages, which is made once for each machine."""
    wanted = ",".join(sorted(packages))
    tree = cache_dir() / f"debian-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    with open(cache_dir() / "debian.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            work = tree.with_suffix(".partial")
            shutil.rmtree(work, ignore_errors=True)
            suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
            (work / "etc/dpkg/dpkg.cfg.d").mkdir(parents=True)
            (work / "etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
            command = [program("debootstrap"), "--variant=minbase", f"--include={wanted}"]
            isolated = [program("unshare"), "--mount", "--pid", "--fork"]
            subprocess.run([*isolated, *command, suite, work], check=True)
            work.rename(tree)
    return tree


class Debian:
    """One copy of the tree. `files` is where its changed files are, and where to put new ones."""

    def __init__(self, tree, directory):
        self._places = [str(tree), str(directory)]
        self.files = directory / "upper"
        self.files.mkdir(parents=True)

    def chroot(self, *command):
        isolated = [program("unshare"), "--mount", "--pid", "--fork"]
        script = ["sh", "-c", MOUNT + CHROOT, "-", *self._places]
        environment = os.environ | {"LC_ALL": "C.UTF-8", "TMPDIR": "/tmp"}
        subprocess.run([*isolated, *script, *command], check=True, env=environment)

    @contextlib.contextmanager
    def running(self, gateway, *arguments):
        """Runs it in the gateway's network. The arguments are systemd-nspawn's."""
        group = f"palisade-lab-{secrets.token_hex(4)}"
        script = ["sh", "-c", MOUNT + CONTAIN, "-", *self._places, group, *arguments]
        gateway.run("rm -f /run/nspawn.pid")
        daemon = gateway.start(group, ["unshare", "--mount", *script])
        container = Container(gateway, daemon)
        try:
            yield container
        finally:
            container.end()
            print(daemon.log())


class Container:
    def __init__(self, gateway, daemon):
        self._gateway = gateway
        self.log = daemon.log
        self._daemon = daemon

    def _first_process(self):
        """nspawn's child, once that has become the first process of a namespace."""
        self._daemon.check()
        children = self._gateway.run(
            ["sh", "-c", "pgrep --parent $(cat /run/nspawn.pid)"], check=False
        )
        for pid in filter(str.isdigit, children.split()):
            status = self._gateway.run(f"cat /proc/{pid}/status", check=False)
            if f"NSpid:\t{pid}\t1\n" in status and "systemd-nspawn" not in status:
                return pid
        return None

    def run(self, script, check=True):
        pid = eventually(self._first_process, "the container to start")
        entry = ["nsenter", "--all", f"--target={pid}", "env", "TMPDIR=/tmp"]
        return self._gateway.run([*entry, "sh", "-ec", script], check=check)

    def await_boot(self):
        def state():
            answer = self.run("systemctl is-system-running --wait", check=False).strip()
            return answer if answer in ("running", "degraded") else None

        eventually(state, "systemd to boot", timeout=90)

    def end(self):
        """As a power cut does."""
        if self._daemon.running:
            pid = eventually(self._first_process, "the container")
            self._gateway.run(f"kill -KILL {pid}")
            self._daemon.wait()
