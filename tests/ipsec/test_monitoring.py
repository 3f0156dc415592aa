"""What a monitor sees of tunnels, and what an operator can do to them."""

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.rows import Row, ike_tunnel, static_tunnel
from palisade_lab.snmp import SnmpError

PARIS, OSLO = "192.0.2.1", "192.0.2.2"

HANDWRITTEN = """
connections {{
    theirs {{
        remote_addrs = {peer}
        local {{
            auth = psk
            id = {own_name}.example
        }}
        remote {{
            auth = psk
            id = {peer_name}.example
        }}
        children {{
            office {{
                local_ts = {local}
                remote_ts = {remote}
            }}
        }}
    }}
}}
secrets {{
    ike {{
        id = {peer_name}.example
        secret = "written by hand"
    }}
}}
"""


def connect(pair, name):
    near, far = ike_tunnel(name, OSLO), ike_tunnel(name, PARIS)
    pair.paris.protect(near)
    pair.oslo.protect(far)
    pair.paris.command(name, "initiate")
    pair.paris.await_state(near, "up")
    return near, far


def only(end, table):
    (row,) = eventually(
        lambda: len(rows := end.snmp.table(table)) == 1 and list(rows.items()), f"one in {table}"
    )
    return row


def test_commands_drive_a_tunnel_whose_totals_keep_rising(pair):
    paris = pair.paris
    near, _ = connect(pair, "graphed")
    digest = paris.snmp.get("palisadeDigest.0")
    assert all(outcome.replied for outcome in pair.net.probe_all([pair.there] * 3))

    index, before = only(paris, "palisadeTunnelTable")
    assert (before["palisadeTunnelInPackets"], before["palisadeTunnelOutPackets"]) == (3, 3)
    assert before["palisadeTunnelCommand"] == "none"
    session, ike = only(paris, "palisadeIkeSaTable")
    _, mirror = only(pair.oslo, "palisadeIkeSaTable")
    assert ike["palisadeIkeSaState"] == "established"
    assert (ike["palisadeIkeSaManaged"], ike["palisadeIkeSaRemoteIdentity"]) == ("true", OSLO)
    assert (ike["palisadeIkeSaInitiator"], mirror["palisadeIkeSaInitiator"]) == ("true", "false")
    assert ike["palisadeIkeSaAlgorithms"] == (
        "AES_CBC-128/HMAC_SHA2_256_128/PRF_HMAC_SHA2_256/CURVE_25519"
    )
    assert ike["palisadeIkeSaResponderSpi"] == mirror["palisadeIkeSaResponderSpi"] != bytes(8)
    place, child = only(paris, "palisadeChildSaTable")
    old = {child["palisadeChildSaInSpi"], child["palisadeChildSaOutSpi"]}
    assert (place.split(".")[0], old) == (session, paris.spis())
    assert (child["palisadeChildSaTunnel"], child["palisadeChildSaState"]) == (
        int(index),
        "installed",
    )
    assert child["palisadeChildSaRemoteSelectors"] == "10.2.0.0/24"
    assert child["palisadeChildSaOutOctets"] == before["palisadeTunnelOutOctets"] > 0

    def totals():
        columns = ("InPackets", "OutPackets", "Rekeys", "IkeRekeys")
        row = paris.snmp.table("palisadeTunnelTable")[index]
        return tuple(row[f"palisadeTunnel{column}"] for column in columns)

    assert pair.carries()
    paris.command("graphed", "rekey")
    eventually(lambda: len(paris.spis() - old) == 2, "new SAs")
    assert pair.carries()
    eventually(lambda: totals() == (5, 5, 1, 0), "the totals after a rekey")
    pair.oslo.gateway.run(["swanctl", "--rekey", "--ike", mirror["palisadeIkeSaConnection"]])
    eventually(lambda: totals() == (5, 5, 1, 1), "the peer's rekey of the IKE SA")

    assert pair.carries()
    paris.command("graphed", "clear")
    paris.await_state(near, "idle")
    eventually(lambda: paris.spis() == set(), "the SAs to go")
    assert totals() == (6, 6, 1, 1)
    assert paris.snmp.get("palisadeDigest.0") == digest
    with pytest.raises(SnmpError, match="inconsistentValue"):
        paris.command("graphed", "rekey")
    assert "Initiate it" in paris.snmp.get("palisadeLastError.0")


def test_a_command_in_a_refused_set_does_nothing(pair):
    paris = pair.paris
    near, _ = connect(pair, "untouched")
    index, spis = paris.index("untouched"), paris.spis()
    for bad, status in [
        ({near["ProposalsName"]: "missing"}, "inconsistentValue"),
        ({"palisadeTunnelCommand.60000": "clear"}, "noCreation"),
    ]:
        with pytest.raises(SnmpError, match=status):
            paris.snmp.set({f"palisadeTunnelCommand.{index}": "clear"}, bad)
    assert pair.carries()
    assert paris.spis() == spis


def test_a_tunnel_that_the_peer_narrows_is_degraded_and_names_the_pair(pair):
    near = ike_tunnel("narrowed", OSLO, remote=["10.2.0.0/24", "10.2.7.0/24"])
    far = ike_tunnel("narrowed", PARIS)
    pair.paris.protect(near, (near, "10.1.0.0/24", "10.2.7.0/24"))
    pair.oslo.protect(far)
    pair.net.await_tunnel(pair.there)
    left_out = Flow("10.1.0.5", "10.2.7.5", "udp/7")
    words = "between 10.1.0.0/24 and 10.2.7.0/24 (1 of 2 pairs"
    pair.paris.await_state(near, "degraded", words)
    assert pair.oslo.tunnels()["narrowed"][0] == "up"
    assert pair.drops(left_out)

    pair.oslo.protect(far, (far, "10.2.7.0/24", "10.1.0.0/24"))
    pair.paris.await_state(near, "up")
    pair.net.await_tunnel(left_out)
    assert words in pair.paris.column("narrowed", "LastFailure")


def test_what_others_remove_is_restored_and_reported(pair):
    paris = pair.paris
    fixed = static_tunnel("fixed", OSLO, 12000, 12001)
    pair.oslo.protect(static_tunnel("fixed", PARIS, 12001, 12000))
    count = paris.snmp.get("palisadeIpsecRepairs.0")
    paris.protect(fixed, (ike_tunnel("loaded", OSLO), "10.1.0.0/24", "10.2.1.0/24"))
    assert pair.carries()
    assert paris.snmp.get("palisadeIpsecRepairs.0") == count

    for blow, words in [
        (lambda: paris.gateway.ip("xfrm state flush"), '"fixed" had lost its SAs'),
        (lambda: paris.gateway.swanctl(""), '"loaded" had lost its connection in charon'),
        (lambda: paris.gateway.ip("xfrm policy flush"), "had lost its XFRM policies"),
    ]:
        blow()
        eventually(lambda w=words: w in paris.snmp.get("palisadeIpsecLastRepair.0"), words)
        assert pair.carries()
    assert paris.snmp.get("palisadeIpsecRepairs.0") == count + 3
    assert "palisade-loaded" in paris.gateway.run("swanctl --list-conns")
    assert paris.column("fixed", "OutPackets") >= 3


def test_traffic_that_masquerading_takes_out_of_its_tunnel_is_dropped_with_a_cause(pair):
    paris = pair.paris
    masquerade = "iptables-legacy -w -t nat {} POSTROUTING -o wan -s 10.1.0.0/24 -j MASQUERADE"
    paris.gateway.run(masquerade.format("-A"))
    try:
        with pair.net.converse(Flow("10.1.0.5", "10.2.0.5", "udp/9")) as older:
            assert older.send().verdict == "clear"
            paris.protect(static_tunnel("masked", OSLO, 13000, 13001))
            pair.oslo.protect(static_tunnel("masked", PARIS, 13001, 13000))
            assert pair.carries()
            assert paris.column("masked", "LastFailure") == ""

            def cause():
                assert older.send().verdict == "dropped"
                return paris.column("masked", "LastFailure")

            words = eventually(cause, "a cause")
    finally:
        paris.gateway.run(masquerade.format("-D"))
    assert "10.2.0.0/24" in words
    assert "masquerades" in words


def test_tunnels_that_swap_names_or_go_leave_the_kernel_equal_to_the_policy(pair):
    paris = pair.paris
    networks = ["10.2.0.0/24", "10.2.1.0/24"]
    flows = [Flow("10.1.0.5", f"10.2.{n}.5", "udp/7") for n in (0, 1)]
    routes = {}
    for end in pair.oslo, paris:
        ash = ike_tunnel("ash", end.far.address)
        elm = Row("ipiaIpsecAct", ("elm",), dict(ash.columns), after=(ash,))
        sides = [("10.1.0.0/24", network)[:: 1 if end is paris else -1] for network in networks]
        routes[end] = [(ash, *sides[0]), (elm, *sides[1])], [(ash, *sides[1]), (elm, *sides[0])]
        end.protect(*routes[end][0])

    def children():
        rows = paris.snmp.table("palisadeChildSaTable").values()
        return {
            (str(row["palisadeChildSaTunnel"]), row["palisadeChildSaRemoteSelectors"]): {
                row["palisadeChildSaInSpi"],
                row["palisadeChildSaOutSpi"],
            }
            for row in rows
            if row.get("palisadeChildSaState") == "installed"
        }

    for flow in flows:
        pair.net.await_tunnel(flow)
    ash, elm = paris.index("ash"), paris.index("elm")
    assert children().keys() == {(ash, networks[0]), (elm, networks[1])}

    paris.protect(*routes[paris][1])
    swapped = {(ash, networks[1]), (elm, networks[0])}
    found = eventually(lambda: (found := children()).keys() == swapped and found, "the swap")
    eventually(lambda: paris.spis() == set.union(*found.values()), "only the new SAs")
    assert all(pair.carries(flow) for flow in flows)

    paris.protect(routes[paris][1][0])
    assert paris.spis() == found[ash, networks[1]]
    assert f"dst {networks[0]}" not in paris.gateway.run("ip xfrm policy")
    assert pair.carries(flows[1])


def test_a_handwritten_connection_shows_and_survives_every_push(pair):
    paris = pair.paris
    ends = [("paris", PARIS, "10.1.9.0/24"), ("oslo", OSLO, "10.2.9.0/24")]
    for end, (own, far) in ((paris, ends), (pair.oslo, ends[::-1])):
        settings = {"own_name": own[0], "local": own[2], "remote": far[2]}
        end.gateway.swanctl(HANDWRITTEN.format(peer_name=far[0], peer=far[1], **settings))
    try:
        assert list(only(paris, "palisadeForeignTable")[1].values()) == ["theirs", OSLO, "office"]
        paris.gateway.run("swanctl --initiate --child office")
        spis = paris.spis()
        paris.protect(ike_tunnel("beside", OSLO))
        assert only(paris, "palisadeForeignTable")[1]["palisadeForeignName"] == "theirs"
        index, ike = only(paris, "palisadeIkeSaTable")
        assert (ike["palisadeIkeSaConnection"], ike["palisadeIkeSaManaged"]) == ("theirs", "false")
        _, child = only(paris, "palisadeChildSaTable")
        assert (child["palisadeChildSaName"], child["palisadeChildSaTunnel"]) == ("office", 0)
        with pytest.raises(SnmpError, match="notWritable"):
            paris.snmp.set({f"palisadeIkeSaState.{index}": "deleting"})

        office = Flow("10.1.9.5", "10.2.9.5", "udp/7")
        assert pair.carries(office)
        paris.release()
        assert pair.carries(office)
        assert paris.spis() == spis
    finally:
        paris.gateway.run("swanctl --terminate --ike theirs", check=False)
        for end in paris, pair.oslo:
            end.gateway.swanctl("")
