import pytest
import yaml

from palisade.importers import Source
from palisade.importers.swanctl import translate
from palisade.policy import routes

from .support import model, refused, sample, told


def connection(name="oslo", ike="", child="", peer="192.0.2.2", remote_ts="10.2.0.0/24"):
    """`ike` is on its line 6, and `child` on its line 9."""
    return f"""connections {{ {name} {{
        local_addrs = 192.0.2.1
        remote_addrs = {peer}
        proposals = aes256-sha256-ecp256
        local {{ auth = psk }} remote {{ auth = psk }}
        {ike}
        children {{ net {{ local_ts = 10.1.0.0/24
            remote_ts = {remote_ts}
            {child}
        }} }} }} }}
    """


def imported(text, **options):
    result = translate(Source("given", text), **options)
    return result, yaml.load(result.text, yaml.BaseLoader)


def actions(document):
    return [rule["action"] for rule in document["policies"]["tunnels"]["rules"]]


def test_connections_become_peers_protections_and_rules():
    result = translate(sample("swanctl.conf"), gateway="paris")
    file = model(result)
    tunnels = {tunnel.remote.name: tunnel for tunnel in routes.tunnels(file)}
    oslo, bank = tunnels["oslo"], tunnels["bank"]
    assert (result.exact, oslo.local.name, oslo.remote.external) == (True, "paris", True)
    assert str(oslo.local_selectors) == "10.1.0.0/24"
    assert str(oslo.remote_selectors) == "10.2.0.0/24, 10.2.8.0/24"
    assert str(oslo.protection.ike[0]) == "aes256gcm16-prfsha384-ecp384"
    assert str(bank.protection.ike[0]) == "aes256-sha256-modp2048"
    assert str(bank.remote.identity) == "vpn.bank.example"
    assert (bank.protection.always_up, oslo.protection.always_up) == (True, False)
    assert (bank.protection.lifetime, bank.protection.ike_lifetime) == (33 * 60, 528 * 60)
    assert [(rule.service.text, rule.condition_text) for rule in file.policies[0].rules[:2]] == [
        ("tcp/443", ""),
        ("tcp", "source_port 443"),
    ]


def test_secrets_are_named_and_never_shown():
    source = sample("swanctl.conf")
    result = translate(source)
    assert {each.secret for each in model(result).protections.values()} == {"oslo", "bank"}
    assert '`palisade secret set`, under the name "oslo"' in told(result.warnings)[17]
    broken = [source.content.replace(old, new) for old, new in (('staple"', ""), ('= "', ""))]
    said = repr(result) + str([refused(translate, text) for text in broken])
    assert not any(word in said for word in ("horse", "battery", "5ec2e7"))


def test_references_overrides_and_quoting_follow_strongswans_grammar():
    text = connection(ike='rekey_time = 10h\n dpd_delay = "3\\\n0s" # soon') + (
        "connections { rome : connections.oslo, late {\n remote_addrs = 192.0.2.3\n rekey_time =\n"
        'remote { id = "C=IT, O=a \\"#}\\" b" }\n'
        "children { net { remote_ts = 10.3.0.0/24 } } } }\n"
        "late { dpd_delay = 5s\n version = 1 }"
    )
    _, document = imported(text)
    assert document["peers"]["rome"] == {
        "address": "192.0.2.3",
        "identity": 'C=IT, O=a "#}" b',
        "networks": "10.3.0.0/24",
    }
    rome, oslo = (document["protections"][name] for name in ("rome", "oslo"))
    assert (oslo["ike_lifetime"], rome["ike_lifetime"]) == ("11h", "264m")
    assert (rome["dpd"], rome["ike_version"]) == ("30s", "1")


def test_includes_are_read_only_by_way_of_the_includer():
    text = connection() + "include conf.d/*.conf"
    other = Source("rome.conf", connection("rome", "mobike = no", "", "192.0.2.3", "10.3.0.0/24"))
    result, document = imported(text, includer=lambda pattern, including: [other])
    assert (set(document["peers"]), actions(document)[-1]) == ({"oslo", "rome"}, "accept")
    assert any(str(each).startswith('rome.conf:6: "mobike"') for each in result.warnings)

    result, document = imported(text)
    assert "conf.d/*.conf" in told(result.differences)[11]
    assert "accept" not in actions(document), "an unread file may have protected the rest"
    endless = Source("self.conf", "include self.conf")
    assert "includes itself" in refused(translate, text, includer=lambda *_: [endless])[1]


@pytest.mark.parametrize(
    ("given", "line", "reason"),
    [
        ({"ike": "remote { auth = eap-mschapv2 }"}, 6, "pre-shared keys and certificates"),
        ({"ike": "remote-2 { auth = xauth }"}, 6, "one round"),
        ({"ike": "proposals = camellia128-sha256-ecp256"}, 6, "camellia128"),
        ({"ike": "aggressive = yes"}, 6, "aggressive"),
        ({"ike": "remote_port = 4501"}, 6, "remote_port"),
        ({"child": "if_id_out = 7"}, 9, "if_id_out"),
        ({"child": "mode = beet"}, 9, "beet"),
        ({"child": "mode = transport"}, 7, "transport mode carries only"),
        ({"remote_ts": "0.0.0.0/0"}, 7, "behind two ends"),
        ({"remote_ts": "10.2.0.0/24[icmp/8]"}, 8, "have ports"),
        ({"peer": "%any"}, 7, "cannot be known by its address"),
    ],
)
def test_the_traffic_of_a_child_that_cannot_be_translated_is_dropped(given, line, reason):
    sound = connection("rome", peer="192.0.2.3", remote_ts="10.3.0.0/24")
    result, document = imported(connection(**given) + sound)
    assert reason in told(result.differences)[line]
    assert list(document["peers"]) == ["rome"]
    assert sorted(actions(document)) == ["accept", "drop", "drop", "protect", "protect"]
    assert actions(document)[-1] == "accept"


def test_proposals_are_spelt_out_and_weak_ones_are_reported():
    child = "esp_proposals = aes256gcm128-aes128gcm-noesn, 3des-sha1, aes-sha2_256-ecp256"
    result, document = imported(connection(child=child))
    protection = document["protections"]["oslo"]
    assert protection["esp"] == ["aes256gcm16", "aes128gcm16", "3des-sha1"]
    assert protection["allow_weak"] == "true"
    assert all(words in told(result.warnings)[9] for words in ("3des is weak", "one PFS group"))


def test_hosts_certificates_and_shunts():
    result, document = imported(
        """connections {
        host { remote_addrs = 192.0.2.2
            remote { id = fqdn:oslo.example }
            children { all { mode = transport } } }
        ssh { children { clear { mode = pass
            start_action = trap
            local_ts = 192.0.2.1[tcp/ssh]
            remote_ts = 192.0.2.0/24 } } } }""",
        address="192.0.2.1",
    )
    assert result.exact
    assert document["peers"] == {"host": {"address": "192.0.2.2", "identity": "oslo.example"}}
    protection = document["protections"]["host"]
    assert (protection["auth"], protection["mode"]) == ("certificate", "transport")
    assert actions(document) == ["accept", "accept", "protect", "protect", "accept"]


@pytest.mark.parametrize(
    ("name", "peer"), [("any", "peer-any"), ("gateway", "gateway-2"), ("*&[no]!", "*&[no]!")]
)
def test_a_connections_name_stays_a_name(name, peer):
    assert list(model(imported(connection(name))[0]).peers) == [peer]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("connections {\n a {\n}", 1, "no end"),
        ("a = b\n}", 2, "not a setting"),
        ("connections {\n a : gone { } }", 2, "no section"),
        ("a {" * 100, 1, "too deeply"),
        (connection().replace("remote_ts", "remote_st"), 8, 'Did you mean "remote_ts"'),
        (connection().replace("children", "childern"), 7, 'Did you mean "children"'),
        ("secrets { }", 1, "no connection"),
    ],
)
def test_a_malformed_file_is_refused(text, line, words):
    assert words in refused(translate, text)[line]


def shunt(settings):
    return connection("bypass", child=f"start_action = trap\n{settings}", remote_ts="10.0.0.0/8")


def test_a_dynamic_selector_of_a_shunt_is_every_address():
    _, document = imported(connection() + shunt("mode = drop\n local_ts = dynamic"))
    guard = document["policies"]["tunnels"]["rules"][2]
    assert (guard["from"], guard["action"]) == (["0.0.0.0/0", "::/0"], "drop")


def test_a_priority_is_a_difference_and_lets_nothing_bypass_a_tunnel():
    result, document = imported(connection() + shunt("mode = pass"))
    assert (result.exact, actions(document)[0]) == (True, "accept")
    result, document = imported(connection() + shunt("mode = pass\n priority = 500000"))
    assert actions(document)[:3] == ["protect", "protect", "accept"]
    assert '"priority"' in told(result.differences)[21]
