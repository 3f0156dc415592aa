"""`palisade-agent --release`: the way back in from a gateway's own terminal."""

import pytest

from palisade_lab import LabError
from palisade_lab.rows import DROP, TRUE, rule

from .support import enforce, foreign_rule, passes


def release(gateway):
    return gateway.run([*gateway.agent.argv, "--release"])


def test_a_release_outlasts_a_restart_and_a_pending_confirmation(site, paris, snmp, backend):
    enforce(paris, rule("nothing", TRUE, DROP))
    snmp.set({"palisadeConfirmTimeout.0": 600})
    with pytest.raises(LabError, match="in use by another agent"):
        release(paris)
    paris.agent.stop()
    assert not passes(site, "tcp/22")

    with foreign_rule(paris, "mangle", "FORWARD -p tcp --dport 23 -j DROP"):
        release(paris)
        assert (passes(site, "tcp/22"), passes(site, "tcp/23")) == (True, False)
    assert backend.rules(paris) == []

    paris.reboot()
    assert passes(site, "tcp/22")
    assert snmp.get("palisadeIngressState.0") == "unmanaged"
