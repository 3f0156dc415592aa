"""Boots Debian's kernel under QEMU, with the host's files as its read-only root."""

import fcntl
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from palisade_lab.base import LabError, cache_dir, program, run
from palisade_lab.inside.clock import GUEST_MARK

EMULATOR = "tcg"
KERNEL_PACKAGE = "linux-image-amd64"
# Hardening is off, for the emulator's sake. Fixed addresses let it reuse the code that it has
# translated, and without huge pages a sanitized program does not clear megabytes as it starts.
KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 cryptomgr.notests nowatchdog no_timer_check tsc=reliable"
    " mitigations=off nokaslr norandmaps randomize_kstack_offset=0 init_on_alloc=0"
    " hardened_usercopy=off audit=0 lsm=capability cgroup_disable=memory"
    f" transparent_hugepage=never rcupdate.rcu_expedited=1 {GUEST_MARK}"
)
MODULE_TREES = ["arch", "crypto", "lib", "net", "fs/9p", "fs/fscache", "fs/netfs", "drivers/virtio"]
MODULE_FILES = ["drivers/char/virtio_console", "drivers/net/veth", "drivers/net/dummy"]
BOOT_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p"]

# The kernel would load each of these on first use, by starting a process, which is slow here.
PRELOADED = """
    veth xfrm_user esp4 esp6 gcm ctr ghash_generic seqiv echainiv authenc cbc drbg sha512_generic
    jitterentropy_rng iptable_mangle ip6table_mangle iptable_nat ip6table_nat
    xt_mark xt_conntrack xt_policy xt_tcpudp xt_addrtype xt_TCPMSS xt_nat
"""

# The kernel keeps the initial root, so it finds this modprobe. The controller gets the host's root
# moved over that, not only a chroot, because entering a mount namespace resets the root.
MODPROBE = """#!/bin/busybox sh
exec /bin/busybox chroot /host {modprobe} -C /dev/null -d {kernel} "$@"
"""
INIT = """#!/bin/busybox sh
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
for module in /modules/*; do busybox insmod $module; done
busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
busybox mount -t devtmpfs dev /host/dev
busybox mount -t proc proc /host/proc
busybox mount -t sysfs sys /host/sys
busybox ln -s /proc/self/fd /host/dev/fd
busybox ln -s /proc/self/fd/0 /host/dev/stdin
/sbin/modprobe -q -a {preloaded} || true
busybox unshare -m /bin/busybox sh -c \\
    'cd /host && busybox mount --move . / && exec busybox chroot . "$@"' - {command} \\
    0<>$(echo /host/dev/vport*)
"""


def _download(work: Path) -> Path:
    depends = run("apt-cache", "depends", KERNEL_PACKAGE)
    package = re.search(r"linux-image-\d\S+", depends)
    if package is None:
        raise LabError(f"apt knows no {KERNEL_PACKAGE}. Run `apt-get update`.")
    print(f"lab: fetching {package[0]} into {work.parent}", file=sys.stderr)
    run("apt-get", "download", package[0], cwd=work)
    return next(work.glob("*.deb"))


def _unpack(package: Path, work: Path) -> Path:
    """Keep the image and the modules that networking needs: a tenth of the package."""
    whole, kept = work / "whole", work / "kept"
    run("dpkg-deb", "--extract", package, whole)
    (modules,) = whole.glob("**/lib/modules/*")
    patterns = ["modules.*"]
    patterns += [f"kernel/{tree}" for tree in MODULE_TREES]
    patterns += [f"kernel/{file}.ko*" for file in MODULE_FILES]
    for path in (path for pattern in patterns for path in list(modules.glob(pattern))):
        target = kept / "lib/modules" / modules.name / path.relative_to(modules)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    next(whole.glob("boot/vmlinuz-*")).rename(kept / "vmlinuz")
    run("depmod", "--basedir", kept, modules.name)
    return kept


def fetch_kernel() -> Path:
    """The directory of the guest's kernel. It appears whole or not at all."""
    kernel, work = cache_dir() / "kernel-1", cache_dir() / "download"
    with open(cache_dir() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kernel.exists():
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            try:
                _unpack(_download(work), work).rename(kernel)
            finally:
                shutil.rmtree(work)
    return kernel


def _qemu(kernel: Path, accelerator: str) -> list[str]:
    cpu = "host" if accelerator == "kvm" else "qemu64,+rdrand"
    return [
        program("qemu-system-x86_64"),
        *("-accel", accelerator, "-cpu", cpu, "-smp", "1", "-m", "2G"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", str(kernel / "vmlinuz"), "-append", KERNEL_ARGUMENTS),
    ]


def _accelerator(kernel: Path) -> str:
    """KVM if it works. Nested, it may open and yet not run a guest, so try once for each boot."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return EMULATOR
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    record = cache_dir() / "accelerator"
    match record.read_text().split() if record.exists() else None:
        case [tried, accelerator] if tried == boot:
            return str(accelerator)
    try:
        trial = subprocess.run(
            _qemu(kernel, "kvm"), stdin=subprocess.DEVNULL, capture_output=True, timeout=3
        )
        # With no root to mount, a kernel that has booted says so and ends.
        accelerator = "kvm" if b"Unable to mount root" in trial.stdout else EMULATOR
    except subprocess.TimeoutExpired:
        accelerator = EMULATOR
    record.write_text(f"{boot} {accelerator}\n")
    return accelerator


def _write_initrd(kernel: Path, command: Sequence[str], initrd: IO[bytes]) -> None:
    (release,) = (kernel / "lib/modules").iterdir()
    modprobe = [program("modprobe"), "-C", "/dev/null", "-d", str(kernel), "-S", release.name]
    plan = run(*modprobe, "--show-depends", "-a", *BOOT_MODULES)
    modules = dict.fromkeys(re.findall(r"^insmod (.*\.ko\S*)", plan, re.MULTILINE))
    scripts = {
        "init": INIT.format(preloaded=" ".join(PRELOADED.split()), command=shlex.join(command)),
        "sbin/modprobe": MODPROBE.format(modprobe=modprobe[0], kernel=shlex.quote(str(kernel))),
    }
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        for name in ("bin", "sbin", "host", "modules"):
            (root / name).mkdir()
        shutil.copy(program("busybox"), root / "bin")
        for order, module in enumerate(modules):
            shutil.copy(module, root / f"modules/{order:02}-{Path(module).name}")
        for name, text in scripts.items():
            (root / name).write_text(text)
            (root / name).chmod(0o755)
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        archiver = [program("cpio"), "--quiet", "--create", "--format=newc"]
        subprocess.run(archiver, input=names.encode(), stdout=initrd, cwd=root, check=True)


def boot_command(command: Sequence[str], initrd: IO[bytes], channel: int) -> list[str]:
    """How to run `command` in a guest, with the socket `channel` as its standard input.

    This fills `initrd`, whose descriptor QEMU must inherit. The guest has no network device, and
    ends when the command does.
    """
    if platform.machine() != "x86_64":
        raise LabError("the guest needs an x86-64 host. Run as root, on a kernel that has ESP.")
    kernel = fetch_kernel()
    _write_initrd(kernel, command, initrd)
    return [
        *_qemu(kernel, _accelerator(kernel)),
        *("-initrd", f"/proc/self/fd/{initrd.fileno()}"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=channel"),
        *("-chardev", f"socket,id=channel,fd={channel}"),
    ]
