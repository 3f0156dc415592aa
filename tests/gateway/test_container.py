"""In a user namespace, the kernel lets no socket's buffer be forced."""

import pytest

from palisade_lab.gateway import STATE_DIR
from palisade_lab.rows import DROP, group, match, rule

from .conftest import Nftables
from .support import enforce

SIDE = 22  # so that the rules overflow the default buffer, but not the least that may be asked for


@pytest.mark.parametrize("backend", [Nftables()], ids=["nftables"])
def test_a_policy_may_be_larger_than_a_sockets_default_buffer(paris):
    ports = group(
        "ports", *(rule(f"p{n}", match(service=f"tcp/{n + 1}"), DROP) for n in range(SIDE))
    )
    enforce(paris, *((ports, match(f"10.1.{n}.0/24")) for n in range(SIDE)))
    paris.agent.stop()
    once = f"{paris.lab.agent} --once --backend nftables --state-dir {STATE_DIR}"
    script = f"{once} && nft list table ip palisade"
    listed = paris.run(["unshare", "--map-root-user", "--net", "sh", "-c", script])
    assert listed.count(" dport ") >= SIDE**2
