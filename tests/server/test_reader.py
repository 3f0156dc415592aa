import codecs
from pathlib import Path

import pytest

from palisade.errors import PolicyError
from palisade.policy import reader
from palisade.policy.addresses import parse_address
from palisade.policy.ports import Ports

from .support import TWO_SITES, compile_, document, parse, rule

EXAMPLE = (Path(__file__).parents[2] / "examples/two-sites.yaml").read_text()
HEAD = """\
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24], tags: [site]}
  oslo: {address: 192.0.2.2, networks: [10.2.0.0/24], tags: [site]}
  rome: {address: 192.0.2.3, networks: [10.3.0.0/24]}
networks: {databases: [10.2.0.10]}
services: {postgres: tcp/5432}
protections: {strong: {}}
policies:
  main:
    gateways: tag:site
    rules:
"""
FIRST_RULE = 13
PROTECT = "action: protect, with: strong"


def problems(text):
    with pytest.raises(PolicyError) as caught:
        reader.parse(text if isinstance(text, bytes) else text.encode(), "policy.yaml")
    return caught.value.problems


def with_rule(fields):
    return f"{HEAD}      - {{name: r, {fields}}}\n"


def only_rule(text):
    return parse(text).policies[0].rules[0]


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + EXAMPLE.encode(),
        EXAMPLE.replace("\n", "\r\n").encode(),
        EXAMPLE.replace("\n", "\r").encode(),
        EXAMPLE.encode("utf-16"),
        EXAMPLE.encode("utf-16-le"),
        EXAMPLE.encode("utf-16-be"),
        EXAMPLE.encode("utf-32"),
        f"---\n{EXAMPLE}---\n".encode(),
        EXAMPLE.replace("version: 1", 'version: "1"').rstrip().encode(),
        EXAMPLE.replace("tcp", "TCP").replace("drop", "Drop").replace("true", "yes").encode(),
    ],
    ids=lambda data: data[:6].hex(),
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert compile_(reader.parse(data, "x"), "paris").rows == compile_(parse(EXAMPLE), "paris").rows


@pytest.mark.parametrize("name", ["no", "on", "null", "1e3", "007", "2026-01-01", "<b>é</b>"])
def test_a_name_stays_the_text_that_was_written(name):
    file = parse(
        with_rule("from: oslo, action: drop").replace("oslo", name).replace(" r,", f" {name},")
    )
    (found,) = file.policies[0].rules
    assert (found.name, str(found.source.addresses)) == (name, "10.2.0.0/24")
    assert name in file.covered


def test_an_ipv6_address_of_digits_is_not_a_number_in_base_sixty():
    found = only_rule(with_rule("from: 1:2:3:4:5:6:7:8, action: drop"))
    assert parse_address("1:2:3:4:5:6:7:8") in found.source.addresses


def test_names_may_use_other_names_and_tags_in_any_order():
    text = with_rule("from: [all, self], service: [sql, ip/47, icmp], action: drop")
    text = text.replace("networks: {", "networks: {all: [databases, rome, tag:site], ")
    found = only_rule(text.replace("services: {", "services: {sql: [postgres, udp/1-9], "))
    assert str(found.source.addresses) == "10.1.0.0/24, 10.2.0.0/24, 10.3.0.0/24"
    assert found.source.local
    assert found.service.ports == (Ports(1), Ports(6, 5432, 5432), Ports(17, 1, 9), Ports(47))


def test_anchors_and_merges_work():
    text = f"{HEAD}      - &a {{name: a, to: oslo, action: drop}}\n      - {{<<: *a, name: b}}\n"
    first, second = parse(text).policies[0].rules
    assert (second.name, second.destination) == ("b", first.destination)


@pytest.mark.parametrize(
    ("fields", "cause", "mend"),
    [
        ("acton: drop", 'unknown key "acton"', 'Did you mean "action"?'),
        ("action: acept", '"acept" is not known', 'Did you mean "accept"?'),
        ("action: deny", '"deny" is not known', "accept, drop or protect"),
        ("to: oslo", '"action" is missing', "Add it"),
        ("to: databses, action: drop", 'named "databses"', 'Did you mean "databases"?'),
        ("to: Oslo, action: drop", 'named "Oslo"', 'Did you mean "oslo"?'),
        ("to: tag:sites, action: drop", 'the tag "sites"', 'Did you mean "site"?'),
        ("to: [tag: site], action: drop", "found keys and values", "Remove the space"),
        ("to: 10.1.0.5/24, action: drop", "host bits", "Write 10.1.0.0/24"),
        ("to: 10.1.0.0/33, action: drop", "prefix length", "0 to 32"),
        ("to: 10.1.0.256, action: drop", "not an IP address", "10.1.0.5"),
        ("to: 010.1.0.1, action: drop", "not an IP address", "leading zeros"),
        ("to: 10.0.0.9-10.0.0.1, action: drop", "ends before", "10.0.0.1-10.0.0.9"),
        ("to: '10.0.0.1-::2', action: drop", "mixes IPv4 and IPv6", "two ranges"),
        ("to: ::/0, action: drop", "not valid YAML", "Quote an IPv6 address"),
        ("to: 10.0.0.1, 10.0.0.2, action: drop", "unknown key", "brackets"),
        ("to: '10.0.0.1, 10.0.0.2', action: drop", "holds a comma", "brackets"),
        ("to: [], action: drop", "the list is empty", '"any"'),
        ("to: , action: accept", "the value is empty", "Give one"),
        ("to: !oslo , action: accept", 'starts with "!"', "a rule for them first"),
        ("to: oslo, to: paris, action: drop", '"to" is already given', "Keep one"),
        ("from: oslo, to: '::1', action: drop", "can never match", "same family"),
        ("to: '::1', service: icmp, action: drop", "can never match", "icmpv6"),
        ("service: 80, action: drop", "has no protocol", "tcp/PORT"),
        ("service: 80/tcp, action: drop", "not a service", "tcp/443"),
        ("service: tcp/65536, action: drop", "no such port", "65535"),
        ("service: tcp/90-80, action: drop", "ends before", "tcp/80-90"),
        ("service: icmp/8, action: drop", "has no ports", "just icmp"),
        ("service: ip/255, action: drop", "no IP protocol", "1 to 254"),
        ("service: postgress, action: drop", "no service", 'Did you mean "postgres"?'),
        ("action: drop, log: maybe", "unclear", "true or false"),
        ("action: accept, with: strong", "would do nothing", "action: protect"),
        ("from: paris, to: oslo, action: protect", "names no protection", "with: NAME"),
        (f"from: paris, to: oslo, {PROTECT}g", "no protection is named", '"strong"?'),
        (f"to: oslo, {PROTECT}", "no near end", 'Set "from"'),
        (f"from: paris, to: 10.9.0.0/24, {PROTECT}", "no gateway has 10.9.0.0/24", "networks"),
        (f"from: paris, to: 10.2.0.0/23, {PROTECT}", "no gateway has 10.2.1.0/24", "networks"),
        (f"from: paris, to: rome, {PROTECT}", '"rome", which this policy does not', "Add that"),
        (f"from: oslo, to: databases, {PROTECT}", "between two gateways", "different gateways"),
    ],
)
def test_a_wrong_rule_gets_its_line_cause_and_mend(fields, cause, mend):
    (problem,) = problems(with_rule(fields))
    assert str(problem).startswith(f"policy.yaml:{FIRST_RULE}: ")
    assert cause in problem.cause
    assert mend in problem.mend


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("version: 1", "version: 2", 1, "upgrade Palisade"),
        ("version: 1", "", 2, 'starts with "version: 1"'),
        ("version: 1", "```yaml\nversion: 1", 1, "Markdown fence"),
        ("    rules:", "\trules:", 12, "Indent with spaces"),
        ("gateways: tag:site", "gateways:\xa0tag:site", 12, "no-break"),
        ("gateways: tag:site", "gateways: [paris, osloo]", 11, 'Did you mean "oslo"?'),
        ("  rome:", "  oslo:", 5, '"oslo" is already given on line 4'),
        ("  rome:", "  any:", 5, "a meaning of its own"),
        ("  rome:", '  "a\\e[2J":', 5, '"a\\x1b[2J" cannot be a name'),
        ("  rome:", "  ro\x07me:", 5, "control character"),
        ("192.0.2.3", "192.0.2.3/24", 5, "not an IP address"),
        ("address: 192.0.2.3", "public_address: 192.0.2.3", 5, "needs an address"),
        ("address: 192.0.2.2, ", "", 13, '"oslo" has no address'),
        ("192.0.2.2", "'2001:db8::2'", 13, "one family"),
        ("192.0.2.2", "192.0.2.1", 13, "the same address"),
        ("[10.1.0.0/24]", "[10.0.0.0/8]", 13, 'behind both "oslo" and "paris"'),
        ("databases: [10.2.0.10]", "a: b, b: a", 6, "by way of itself"),
        ("databases:", "rome:", 6, "a gateway has the same name"),
        ("postgres:", "tcp:", 7, "a meaning of its own"),
        ("services:", "servces:", 7, 'Did you mean "services"?'),
        ("strong: {}", "strong: {auth: cert}", 8, "psk, certificate or static"),
        ("strong: {}", "strong: {esp: 3des-sha256}", 8, "too weak"),
        ("strong: {}", "strong: {esp: aes256}", 8, "no integrity"),
        ("strong: {}", "strong: {esp: aes256gcm}", 8, "Did you mean"),
        ("strong: {}", "strong: {esp: aes256gcm16-sha256}", 8, "by itself"),
        ("strong: {}", "strong: {ike: aes256gcm16-ecp384}", 8, "needs a PRF"),
        ("strong: {}", "strong: {ike: aes128-aes256-sha256-x25519}", 8, "Keep one"),
        ("strong: {}", "strong: {ike: aes128-sha256}", 8, "Diffie-Hellman"),
        ("policies:", "---\npolicies:", 10, "second YAML document"),
    ],
)
def test_a_mistake_elsewhere_is_reported_once_at_its_line(old, new, line, words):
    (problem,) = problems(with_rule(f"from: paris, to: oslo, {PROTECT}").replace(old, new, 1))
    assert words in str(problem)
    assert problem.line == line


def test_all_mistakes_are_shown_at_once():
    text = (
        with_rule("from: nowhere, service: tcp/x, action: drop")
        + "      - {name: r, action: drop}\n"
    )
    found = problems(text + "tests: [{from: paris, to: 10.2.0.1, service: tcp/1-2, expect: drop}]")
    assert [problem.line for problem in found] == [13, 13, 14, 15, 15]


def test_a_flood_of_mistakes_is_cut_short():
    found = problems(document([rule(f"r{n}", "nonsense") for n in range(1000)]))
    assert len(found) == 101
    assert any("too many errors" in problem.cause for problem in found)


@pytest.mark.parametrize(
    "entry", ["psk: hunter2", "psk:hunter2", "psk: 'hunter2", "key: [hunter2}"]
)
def test_a_secret_written_into_the_file_is_refused_and_not_repeated(entry):
    found = problems(HEAD.replace("strong: {}", f"strong: {{{entry}}}"))
    assert "hunter2" not in "".join(map(str, found))


BOMB = "version: 1\na0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)
CHAIN = {f"n{n}": f"n{n + 1}" for n in range(2000)} | {"n2000": "10.0.0.1"}
DOUBLING = {"f0": {"service": "tcp"}} | {f"f{n + 1}": {"all_of": [f"f{n}"] * 8} for n in range(12)}
NEGATIONS = {"f0": {"service": "tcp"}} | {f"f{n + 1}": {"not": f"f{n}"} for n in range(17)}
PROPOSALS = {
    "ike": [
        f"aes{bits}-sha{size}-{group}"
        for bits in (128, 192, 256)
        for size in (256, 384, 512)
        for group in ("ecp256", "ecp384", "ecp521", "x25519")
    ][:33]
}
SCATTERED = [f"10.2.{n}.0/25" for n in range(64)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(BOMB, "once aliases are expanded", id="alias bomb"),
        pytest.param("version: 1\nx: &x [*x]", "no anchor before it", id="alias of itself"),
        pytest.param("[" * 500 + "]" * 500, "nested too deeply", id="brackets"),
        pytest.param(document([], networks=CHAIN), "more than 32 deep", id="chain of names"),
        pytest.param(b" " * (33 << 20), "larger than 32 MiB", id="size"),
        pytest.param(document([0] * 100_001), "more than 100,000 rules", id="rules"),
        pytest.param(document([rule("r", service=["tcp"] * 30_001)]), "30,000 entries", id="list"),
        pytest.param(
            document(
                [rule("r", "protect", "paris", "oslo")],
                TWO_SITES | {"oslo": {"address": "192.0.2.2", "networks": SCATTERED}},
            ),
            "more than 63 prefixes",
            id="selectors",
        ),
        pytest.param(document([], filters=DOUBLING), "more than 2,000 parts", id="parts"),
        pytest.param(document([], filters=NEGATIONS), "or 16 levels", id="depth of a filter"),
        pytest.param(document([], protections={"p": PROPOSALS}), "32 proposals", id="proposals"),
        pytest.param(document([rule("r" * 64)]), "1 to 63 printable", id="name"),
        pytest.param(
            document([], protections={"p": {"replay_window": 4097}}), "4,096", id="size of a window"
        ),
        pytest.param(document([], peers={"p": {"identity": "p" * 241}}), "1 to 240", id="identity"),
        pytest.param("version: 1 # café".encode("latin-1"), "Save the file as UTF-8", id="latin-1"),
        pytest.param("", "the file is empty", id="empty"),
    ],
)
def test_input_past_a_limit_is_refused(capped, text, words):
    with capped():
        assert words in str(problems(text)[0])


def test_the_caps_stop_what_would_never_be_refused(capped):
    with pytest.raises(MemoryError), capped():
        bytearray(1 << 30)
    with pytest.raises(pytest.fail.Exception, match="out of CPU time"), capped(seconds=0.01):
        any(False for _ in range(10**9))
