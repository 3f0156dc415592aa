"""An agent that is kept from running for longer than snmpd will wait."""

from signal import SIGCONT, SIGSTOP

import pytest

from palisade_lab import SnmpError
from palisade_lab.gateway import SNMPD_CONF


def test_a_set_that_snmpd_has_given_up_is_not_begun(site):
    """Net-SNMP would end it twice, which corrupts the heap where no sanitizer looks."""
    paris, wrong = site["paris"], {"palisadeChangeSerial.0": 12345}
    paris.write(SNMPD_CONF, paris.read(SNMPD_CONF).replace("Timeout 30", "Timeout 1"))
    paris.snmpd.restart()
    paris.agent.await_ready()

    paris.agent.signal(SIGSTOP)
    with pytest.raises(SnmpError, match="genErr"):
        paris.snmp.set(wrong)
    paris.agent.signal(SIGCONT)
    paris.agent.await_ready()
    assert "refused a SET" not in paris.agent.log()

    with pytest.raises(SnmpError, match="inconsistentValue"):
        paris.snmp.set(wrong)
    assert "refused a SET" in paris.agent.log()
