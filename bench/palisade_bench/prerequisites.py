"""Says at the start, and all at once, what is left to install."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from palisade_bench.experiments import Experiment, Place
from palisade_bench.results import BenchError
from palisade_lab.base import AGENT, FROM_CHECKOUT, MIBS, SYSTEM_PATH
from palisade_lab.lab import host_suffices

# A program or a file, and Debian's package of it.
_LAB = {
    "cc": "gcc",
    "/usr/include/stdio.h": "libc6-dev",
    "/usr/include/net-snmp/net-snmp-includes.h": "libsnmp-dev",
    "ip": "iproute2",
    "iptables-legacy": "iptables",
    "nft": "nftables",
    "snmpd": "snmpd",
    "snmpset": "snmp",
    "unshare": "util-linux",
}
_IPSEC = {
    "/usr/lib/ipsec/charon": "strongswan-charon",
    "/usr/lib/ipsec/plugins/libstrongswan-openssl.so": "libstrongswan-standard-plugins",
    "swanctl": "strongswan-swanctl",
}
_GUEST = {
    "busybox": "busybox-static",
    "cpio": "cpio",
    "depmod": "kmod",
    "qemu-system-x86_64": "qemu-system-x86",
}


def check(chosen: Sequence[Experiment]) -> None:
    places = {experiment.place for experiment in chosen}
    if Place.REMOTE in places:
        _require({"ssh": "openssh-client"})
    if not places & {Place.HOST, Place.IPSEC}:
        return
    if not (AGENT.is_file() and MIBS.is_dir()):
        mend = "Run `make build`." if FROM_CHECKOUT else "Install the palisade-agent package."
        absent = MIBS if AGENT.is_file() else AGENT
        raise BenchError(f"the lab needs {absent}, which does not exist.\n{mend}")
    ipsec = Place.IPSEC in places
    needs = _LAB | (_IPSEC if ipsec else {})
    if not (_has("ip") and _has("unshare") and host_suffices(ipsec)):
        needs |= _GUEST
    _require(needs)


def _require(needs: dict[str, str]) -> None:
    if packages := sorted(package for thing, package in needs.items() if not _has(thing)):
        raise BenchError(
            "these experiments need packages that are not installed.\n"
            f"Run `apt-get install {' '.join(packages)}`."
        )


def _has(thing: str) -> bool:
    if thing.startswith("/"):
        return Path(thing).exists()
    return bool(shutil.which(thing) or shutil.which(thing, path=SYSTEM_PATH))
