"""What a policy file can say beyond addresses and ports, and what it is told when it cannot."""

import json
import re
from datetime import datetime
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from palisade import mib
from palisade.cli import main
from palisade.compiler import Renewal, compile_gateway
from palisade.compiler.conditions import lower
from palisade.compiler.static import static_sas
from palisade.errors import PolicyError
from palisade.graph import Graph
from palisade.policy import conditions, reader, routes, vocabulary
from palisade.policy.addresses import format_address
from palisade.policy.model import Packet
from palisade.rows import BINDINGS, Key, Secret
from palisade.sheet import Setting, sheets

from .support import Keyring, parse

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(ROOT.glob("examples/*.yaml"))
SCHEMA = vocabulary.json_schema()

BASE = """\
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: 10.1.0.0/24, tags: site}
  oslo: {address: 192.0.2.2, networks: 10.2.0.0/24, tags: site}
  rome: {address: 192.0.2.3, networks: 10.3.0.0/24, tags: site}
peers:
  acme: {address: 192.0.2.9, networks: 10.9.0.0/24, supports: {}}
schedules: {office: {days: mon-fri}}
filters: {voice: {dscp: ef}}
protections: {strong: {}, other: {}}
topologies:
  wan: {type: hub-and-spoke, hub: paris, spokes: tag:site, with: strong}
policies:
  main:
    gateways: wan
    rules:
      - {name: first, action: drop, service: tcp/23}
      - {name: vpn, action: protect, via: wan}
      - {name: partner, from: paris, to: acme, action: protect, with: strong}
"""


def changed(*edits):
    text = BASE
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return text


def refusal(text):
    with pytest.raises(PolicyError) as caught:
        parse(text)
    return caught.value.problems[0]


def test_some_policy_file_produces_each_table_filter_and_action_of_the_mibs():
    file, empty = reader.load(ROOT / "examples/reference.yaml"), Graph({BINDINGS: {}})
    produced = set()
    for trial in False, True:
        options = {"trial": trial, "interfaces": {"wan": 2}}
        rows = compile_gateway(file, "paris", Keyring(), empty, Renewal.NOTHING, **options).rows
        values = (value for row in rows.values() for value in row.values())
        produced |= {key.table for key in (*rows, *values) if isinstance(key, Key)}
    tables = {name for name, table in mib.TABLES.items() if table.status}
    scalars = {name for name in mib.SCALARS if re.search("(Filter|Action|ActionLog)$", name)}
    assert (tables | scalars) - produced == {
        "ipiaAutostartIkeTable",  # always_up does more
        "ipiaRevokedCertificateTable",  # the CA signs a CRL instead
        "palisadeKeyTable",  # the gateway's own keys are not policy
    }


def test_each_kind_of_condition_has_a_filter():
    def kinds(base):
        return [each for kind in base.__subclasses__() for each in kinds(kind) or [kind]]

    assert set(kinds(conditions.Condition)) <= lower.registry.keys()


def test_the_published_schema_is_current():
    printed = CliRunner().invoke(main, ["schema"]).stdout
    mend = "palisade schema > docs/policy.schema.json"
    assert printed == (ROOT / "docs/policy.schema.json").read_text(), mend
    jsonschema.Draft202012Validator.check_schema(json.loads(printed))


def as_json(text):
    return json.loads(json.dumps(yaml.safe_load(text), default=str))


def mappings(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            yield from mappings(child)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_schema_and_the_reader_take_each_example_and_refuse_the_same_stray_keys(path):
    assert CliRunner().invoke(main, ["check", str(path)]).exit_code == 0
    content, validator = as_json(path.read_text()), jsonschema.Draft202012Validator(SCHEMA)
    validator.validate(content)
    for mapping in mappings(content) if path.stem in ("reference", "partner") else ():
        mapping["stray"] = {"stray": "x"}
        assert not validator.is_valid(content)
        assert "stray" in refusal(json.dumps(content)).cause
        del mapping["stray"]


def test_the_manual_names_every_key():
    pages = "policy", "normalizer", "rate-monitor", "syn-guard", "bandwidth"
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages)
    keys = {key for each in mappings(SCHEMA) for key in each.get("properties", ())}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


@pytest.mark.parametrize(
    ("supports", "protection", "words"),
    [
        ("ike: aes128-sha256-x25519", "", "takes IKE with aes128-sha256-x25519, but"),
        ("esp: aes128gcm16", "", "takes ESP with aes128gcm16, but"),
        ("esp: aes256gcm16-ecp256", "", 'PFS group ecp256, but protection "strong" offers no PFS'),
        ("esp: aes256gcm16", "esp: aes256gcm16-ecp256", "takes no PFS, but"),
        ("esp: aes256gcm16-x25519", "esp: aes256gcm16-ecp256", "offers the PFS group ecp256"),
        ("ike_version: 1", "", "takes IKEv1, but"),
        ("auth: certificate", "", "takes auth certificate, but"),
        ("ah: sha256", "", "takes only AH"),
    ],
)
def test_a_peer_that_cannot_agree_is_refused_when_the_file_is_read(supports, protection, words):
    problem = refusal(
        changed(
            "supports: {}", f"supports: {{{supports}}}", "strong: {}", f"strong: {{{protection}}}"
        )
    )
    assert (problem.line, words in problem.cause) == (19, True), problem
    assert 'peer "acme" (line 7)' in problem.cause


def test_two_gateways_are_offered_only_what_both_support():
    def with_support(paris, oslo):
        return changed(
            *("strong: {}", "strong: {esp: [aes256gcm16, aes128gcm16, aes128-sha256]}"),
            *("paris: {", f"paris: {{supports: {{esp: {paris}}}, "),
            *("oslo: {", f"oslo: {{supports: {{esp: {oslo}}}, "),
        )

    file = parse(with_support("[aes256gcm16, aes128gcm16]", "[aes128-sha256, aes128gcm16]"))
    for one, other in ("paris", "oslo"), ("oslo", "paris"):
        agreed = routes.tunnels_of(file, one)[other, "strong"].protection
        assert list(map(str, agreed.esp)) == ["aes128gcm16"]
    assert "no proposal" in refusal(with_support("aes256gcm16", "aes128gcm16")).cause


FIRST = "action: drop, service: tcp/23"
SECOND_TUNNEL = (
    f"{FIRST}}}\n      - {{name: more, from: paris, to: acme, action: protect, with: other"
)
DOUBLING = ", ".join(f"f{n}: [f{n + 1}, {{not: f{n + 1}}}]" for n in range(30)) + ", f30: voice"


@pytest.mark.parametrize(
    ("edits", "line", "words"),
    [
        (("mon-fri", "mon-fry"), 8, '"fry" is not known'),
        (("days: mon-fri", "hours: 8-18"), 8, "08:00-18:00"),
        (("days: mon-fri", "hours: 22:00-06:00, dates: 1"), 8, "pass midnight"),
        (("days: mon-fri", "zone: Europe/Pariss"), 8, 'Did you mean "Europe/Paris"?'),
        (("days: mon-fri", "zone: ../../etc/passwd"), 8, "not a time zone"),
        (("days: mon-fri", "start: 2030-02-30"), 8, "not a date"),
        (("days: mon-fri", "start: 2031-01-01, end: 2030-01-01"), 8, "ends before"),
        (("dscp: ef", "dscp: 64"), 9, "0 to 63"),
        (("dscp: ef", "not: voice"), 9, "by way of itself"),
        (("dscp: ef", "bytes: {at: 8}"), 9, "a comparison"),
        (("dscp: ef", "bytes: {at: 8, is: 0x123}"), 9, "two digits"),
        (("dscp: ef", "source_port: 9-8"), 9, "from 9 to"),
        (("{dscp: ef}", "{}"), 9, "is empty"),
        (("voice:", f"{DOUBLING}, voice:"), 9, "more than 2,000 parts"),
        (("strong: {}", "strong: {esp: aes256-sha1}"), 10, "allow_weak"),
        (("strong: {}", "strong: {lifetime: 3600}"), 10, "s, m, h or d"),
        (("strong: {}", "strong: {esp: aes128gcm16, ah: sha256}"), 10, "either ESP or AH"),
        (("strong: {}", "strong: {esp: [aes128gcm16, aes256gcm16-x448]}"), 10, "PFS groups"),
        (("strong: {}", "strong: {auth: static, dpd: 5s}"), 10, "dpd would do nothing"),
        (("strong: {}", "strong: {always_up: yes, idle_timeout: 5m}"), 10, "contradicts"),
        (("strong: {}", "strong: {ike_version: 1, esp: chacha20poly1305}"), 10, "IKEv1 cannot"),
        (
            ("strong: {}", "strong: {ike_version: 1}", "10.2.0.0/24", "[10.2.0.0/24, 10.4.0.0]"),
            10,
            "one prefix",
        ),
        ((FIRST, SECOND_TUNNEL), 10, "could not tell the two apart"),
        (("hub: paris", "hub: pariss"), 12, 'Did you mean "paris"?'),
        (("hub-and-spoke", "full-mesh"), 12, 'has no "hub"'),
        (("hub-and-spoke, hub: paris, spokes", "point-to-point, members"), 12, "3 members"),
        (("hub: paris", "hub: paris, spoke_to_spoke: on, summary: 10.1.0.0/16"), 12, "leaves out"),
        (("gateways: wan", "gateways: [wan, acme]"), 15, "external peer"),
        ((FIRST, f"{FIRST}, during: ofice"), 17, 'Did you mean "office"?'),
        ((FIRST, f"{FIRST}, via: wan"), 17, "would do nothing"),
        ((FIRST, f"{FIRST}, in_interface: eth+"), 17, "cannot be an interface"),
        ((FIRST, f"{FIRST}, in_interface: a, out_interface: b"), 17, "cannot name both"),
        ((FIRST, "action: accept, in_interface: lan"), 18, "Put this rule first"),
        (("via: wan", "via: wan, in_interface: lan"), 18, "not the same at both ends"),
        (("via: wan", "via: wan, not: {from: self}"), 18, "not the same at both ends"),
        (("via: wan", "via: wan, to: acme"), 18, 'not in topology "wan"'),
        (("via: wan", "via: wan, from: oslo, to: rome"), 18, "no tunnel can carry it"),
        (("192.0.2.1", "dynamic", "192.0.2.2", "dynamic"), 18, "neither can call"),
        (("192.0.2.2", "dynamic", "strong: {}", "strong: {auth: static}"), 18, "fixed address"),
        (("strong: {}", "strong: {mode: transport}"), 19, "only the traffic of"),
        (("strong: {}", "strong: {auth: certificate}"), 19, "the identity that it sends"),
        (("supports: {}", "identity: 192.0.2.*"), 7, "not a pattern"),
        (("peers:", "peers:\n  twin: {address: 192.0.2.9}"), 8, "the same identity"),
        (
            (
                "peers:",
                "peers:\n  b: {address: 192.0.2.8}",
                "supports: {}",
                "backup: b",
                "to: acme",
                "to: 192.0.2.9",
            ),
            20,
            "could only forward in clear",
        ),
        (
            (
                "gateways: wan",
                "gateways: wan\n    in_interface: a",
                FIRST,
                f"{FIRST}, in_interface: b",
            ),
            18,
            "not among its policy's",
        ),
        (("supports: {}", "ca: hello"), 7, "not a certificate"),
        (("supports: {}", "backup: oslo"), 7, "has no networks"),
        (("acme: {", "oslo: {"), 7, "a gateway has the same name"),
    ],
)
def test_a_mistake_gets_its_line_cause_and_mend(edits, line, words):
    problem = refusal(changed(*edits))
    assert (problem.line, words in str(problem)) == (line, True), problem


def test_what_yaml_would_take_for_other_types_keeps_its_meaning():
    file = parse("""\
version: 1
gateways:
  no: {address: 1:2:3:4:5:6:7:8, tags: [off]}
schedules:
  null: {hours: 22:00-23:30, start: 2030-01-31, dates: 010}
policies:
  1e3:
    gateways: tag:off
    rules: [{name: 0x10, source_port: 010, during: "null", action: drop, log: no}]
""")
    (policy,) = file.policies
    ports, schedule = policy.rules[0].condition.parts
    assert format_address(file.gateways["no"].address) == "1:2:3:4:5:6:7:8"
    assert (policy.name, policy.gateways, policy.rules[0].name) == ("1e3", {"no"}, "0x10")
    assert (ports.first, schedule.dates, schedule.windows[0].first) == (10, {10}, 22 * 3600)


@pytest.mark.parametrize(
    ("schedule", "inside", "outside"),
    [
        ("days: fri, hours: 22:00-06:00", "2030-01-05 05:59:59", "2030-01-04 05:59:59"),
        ("days: Sat-Monday", "2030-01-07 23:59:59", "2030-01-08 00:00:00"),
        ("hours: 08:00-18:00, zone: Europe/Paris", "2030-07-01 06:00:00", "2030-07-01 16:00:00"),
        ("dates: last, months: nov-feb", "2032-02-29 12:00:00", "2032-02-28 12:00:00"),
        ("end: 2030-01-31", "2030-01-31 23:59:59", "2030-02-01 00:00:00"),
        ("end: 2030-01-31 08:00", "2030-01-31 07:59:59", "2030-01-31 08:00:00"),
    ],
)
def test_a_schedule_means_what_its_words_say(schedule, inside, outside):
    file = parse(changed("days: mon-fri", schedule, FIRST, f"{FIRST}, during: office"))
    holds = file.policies[0].rules[0].condition.holds
    times = (datetime.fromisoformat(f"{each}Z") for each in (inside, outside))
    assert [holds(Packet(0, 0, 6, time=time), ()) for time in times] == [True, False]


def test_static_sas_are_the_same_at_both_ends_and_share_no_key():
    file = parse(changed("strong: {}", "strong: {auth: static, esp: aes128-sha256, ah: sha256}"))
    ours, theirs = (
        static_sas(routes.tunnels_of(file, one)[other, "strong"], Secret("print", b"the key"))
        for one, other in (("paris", "acme"), ("acme", "paris"))
    )
    assert set(ours) == set(theirs)
    keys = [key.value for sa in ours for key in (sa.cipher_key, sa.integrity_key) if key]
    assert sorted(map(len, set(keys))) == [16, 16, 32, 32, 32, 32]
    (sheet,) = sheets(file, "acme")
    assert Setting("ESP SPI, us to you", f"{ours[0].spi:#010x}") in sheet.settings


def test_the_sheet_speaks_from_the_peers_side():
    def run(*options):
        return CliRunner().invoke(
            main, ["peer-sheet", str(ROOT / "examples/partner.yaml"), *options]
        )

    (sheet,) = json.loads(run("acme", "--json").stdout)["sheets"]
    settings = {each["label"]: each["value"] for each in sheet["settings"]}
    assert (settings["Your networks"], settings["Our address"]) == ("10.9.0.0/24", "192.0.2.1")
    assert settings["IKE proposals"] == "aes256-sha256-modp2048"  # the one that it supports
    assert "modp2048 (group 14)" in run("acme").stdout
    assert 'Did you mean "acme"?' in run("acne").stderr


def test_an_identity_stays_text_in_a_swanctl_file():
    (sheet,) = sheets(parse(changed("supports: {}", """identity: 'a" } # "\\'""")), "acme")
    assert 'id = "fqdn:a\\" } # \\"\\\\"\n' in sheet.swanctl
