"""Another firewall's reload may move its rules, and leave the table the size that it was."""

from signal import SIGCONT, SIGSTOP

import pytest

from palisade_lab.rows import match

from .conftest import Iptables
from .support import FAR, accept_only, await_value, open_ports

THEIRS = "INPUT -p udp --dport 2 -j ACCEPT"


@pytest.mark.parametrize("backend", [Iptables()], ids=["iptables"])
def test_an_accept_that_is_moved_ahead_of_the_policy_does_not_stay_ahead(site, paris):
    def reachable():
        return open_ports(site, [1, 2], source=FAR, destination=paris.address)

    paris.run(f"iptables-legacy -w -t mangle -A {THEIRS}")
    accept_only(paris, match(service="udp/1"))
    paris.agent.restart()  # so that it has only read the table; after a repair, it has written it
    for repairs in 1, 2:
        paris.agent.signal(SIGSTOP)
        for step in "-D", "-I":
            paris.run(f"iptables-legacy -w -t mangle {step} {THEIRS}")
        assert reachable() == [1, 2]
        paris.agent.signal(SIGCONT)
        await_value(paris, "palisadeRepairs.0", repairs)
        assert reachable() == [1]
