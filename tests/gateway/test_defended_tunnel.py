"""The normalizer and the SYN guard at both ends of a tunnel."""

from palisade_lab import Flow
from palisade_lab.crafted import SYN, Ends, cable
from palisade_lab.rows import NORMALIZER_CHECKS, normalize, syn_budget

from .support import DATABASE, LAN, foreign_rule

SILENT = "10.2.0.77"


def test_protected_traffic_is_defended_and_stays_in_its_tunnel(protected):
    paris, oslo, query = protected["paris"], protected["oslo"], Flow(LAN, DATABASE, "tcp/5432")
    checks = {check: normalize(check) for check in NORMALIZER_CHECKS}
    budget = syn_budget(1, Timeout=120)
    rows = [*checks.values(), budget]
    try:
        for gateway in paris, oslo:
            gateway.snmp.set(*rows)
        half_open = Ends(LAN, SILENT, 4000, 5432)
        with (
            foreign_rule(oslo.host, "filter", f"INPUT -d {SILENT} -j DROP"),
            cable(paris.host, "eth0") as lan,
        ):
            first, second = (half_open.tcp(SYN, data=data) for data in (b"first", b"other"))
            lan.send([first[:-1] + b"!", half_open.tcp(SYN, words=4), first, second])
            assert protected.probe(query).verdict == "dropped", "the budget is spent"
        for check in "lengths", "checksums", "retransmissions":
            assert paris.snmp.get(checks[check]["Packets"]) == 1, check

        for gateway in paris, oslo:
            gateway.snmp.set({budget["Proxy"]: True})
        with foreign_rule(oslo.host, "filter", f"INPUT -d {SILENT} -j DROP"):
            assert not protected.probe(Flow(LAN, SILENT, "tcp/5432")).clear
        assert not protected.probe(Flow(LAN, DATABASE, "tcp/5432", sender="internet")).delivered
        moved = protected.transfer(query, 100_000)
        assert (moved.received, moved.esp, moved.clear) == (100_000, {"paris", "oslo"}, set())
        assert [gateway.snmp.get(budget["Proxied"]) for gateway in (paris, oslo)] == [1, 1]
        assert oslo.snmp.get(checks["clearDf"]["Packets"]) > 0
        assert oslo.snmp.get(checks["retransmissions"]["Packets"]) == 0
        large = protected.probe(Flow(LAN, DATABASE, "udp/5000", size=4000))
        assert (large.verdict, large.replied) == ("esp", True)
    finally:
        for gateway in paris, oslo:
            gateway.snmp.set(*(row.destroy() for row in rows))
