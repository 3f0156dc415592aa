import pytest
import yaml

from palisade.errors import PalisadeError
from palisade.importers import Source
from palisade.importers.iptables import translate

from .support import model, refused, sample, told

HEAD = "*filter\n:FORWARD DROP [0:0]\n-A FORWARD -m state --state ESTABLISHED -j ACCEPT\n"


def table(*lines, chains=()):
    """The first of `lines` is line 4, if there are no chains."""
    return HEAD + "".join(f"{line}\n" for line in (*(f":{c} -" for c in chains), *lines, "COMMIT"))


def forward(*lines, chains=(), **options):
    """What is imported, and the rules that FORWARD gave, without their names."""
    result = translate(Source("given", table(*lines, chains=chains)), **options)
    rules = yaml.load(result.text, yaml.BaseLoader)["policies"]["ipv4"]["rules"][2:-1]
    return result, [{key: rule[key] for key in rule if key != "name"} for rule in rules]


SSH_GUARD = "-A FORWARD -p tcp --dport 22 -m recent --update --seconds 60 -j DROP"
TCP = "-A FORWARD -p tcp -j ACCEPT"
ANY = {"from": "0.0.0.0/0"}


def test_a_drop_that_cannot_be_translated_still_guards_the_accepts_after_it():
    result, rules = forward(SSH_GUARD, TCP)
    assert rules[0] == ANY | {"service": "tcp/22", "action": "drop"}
    assert list(told(result.differences)) == [4]
    assert 'given:4: "-m recent" has no equal' in str(result.differences[0])
    assert "may accept less" in result.differences[0].cause
    assert "# too wide" in result.text


def test_in_doubt_accept_leaves_that_drop_out_and_says_so():
    result, rules = forward(SSH_GUARD, TCP, in_doubt="accept")
    assert rules == [ANY | {"service": "tcp", "action": "accept"}]
    assert "left out, so the policy may accept more" in told(result.differences)[4]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-m limit --limit 3/s", '"-m limit"'),
        ("-m set --match-set good src", '"-m set"'),
        ("-m socket", '"-m socket"'),
        ("-m conntrack --ctstate DNAT", '"DNAT"'),
        ("-m conntrack --ctorigdstport 80", '"--ctorigdstport"'),
        ("-s www.example.org", "not an IP address"),
        ("-s 10.0.0.1/255.0.0.255", "has holes"),
        ("-p tcp --dport 022", "not a known port"),
        ("-p icmp --icmp-type 8/1", "ICMP code"),
        ("-i eth+", "--interface NAME"),
        ("-i eth0 -o eth1", "--interface eth1="),
    ],
)
def test_an_accept_with_a_condition_that_has_no_equal_is_left_out_and_reported(options, reason):
    result, rules = forward(f"-A FORWARD {options} -j ACCEPT")
    assert rules == []
    assert reason in told(result.differences)[4]


def test_a_return_in_doubt_opens_nothing_whichever_way_it_goes():
    maybe = "-A sub -m mark --mark 1 -j RETURN"
    lines = "-A FORWARD -j sub", maybe, "-A sub -p tcp -j DROP", "-A sub -p udp -j ACCEPT"
    result, rules = forward(*lines, chains=["sub"])
    assert rules == [ANY | {"service": "tcp", "action": "drop"}]
    assert list(told(result.differences)) == [6]


def test_an_unknown_target_drops_and_one_without_a_verdict_changes_nothing():
    result, rules = forward("-A FORWARD -p udp -j NFQUEUE", "-A FORWARD -j TCPMSS --set-mss 1400")
    assert rules == [ANY | {"service": "udp", "action": "drop"}]
    assert list(told(result.differences)) == [4]
    assert "TCPMSS" in told(result.warnings)[5]


def test_a_rate_limit_on_logging_alone_changes_no_verdict():
    lines = "-A FORWARD -p udp -m limit -j noisy", "-A FORWARD -p udp -j REJECT", "-A noisy -j LOG"
    result, rules = forward(*lines, chains=["noisy"])
    assert result.exact
    assert rules == [ANY | {"service": "udp", "action": "drop", "log": "true"}]
    assert "REJECT becomes drop" in told(result.warnings)[6]


STATELESS = "-P INPUT DROP\n-P OUTPUT DROP\n-A INPUT -p tcp --dport 22 -j ACCEPT\n"


def test_stateless_rules_are_exact_only_if_they_pass_the_replies():
    one_way = translate(Source("given", STATELESS))
    assert "drops replies to flows that line 3 accepts" in told(one_way.differences)[2]
    both_ways = translate(Source("given", STATELESS + "-A OUTPUT -p tcp --sport 22 -j ACCEPT"))
    assert both_ways.exact


def test_a_blocklist_before_the_state_rule_is_reported_for_the_replies_that_it_stopped():
    text = "-A INPUT -s 203.0.113.9 -j DROP\n-A INPUT -m state --state ESTABLISHED -j ACCEPT\n"
    assert "drops replies" in told(translate(Source("given", text)).differences)[1]
    assert translate(Source("given", text + "-A OUTPUT -d 203.0.113.9 -j DROP")).exact


def test_a_rule_for_first_packets_alone_is_reported_if_nothing_passes_the_rest():
    text = "-P INPUT DROP\n-P OUTPUT ACCEPT\n-A INPUT -p tcp -m state --state NEW -j ACCEPT\n"
    assert "later packets of flows that line 3" in told(translate(Source("x", text)).differences)[1]


def test_rules_about_odd_packets_are_left_out_with_a_warning():
    odd = ["-p tcp --tcp-flags ALL NONE", "-p icmp --icmp-type redirect", "-i lo"]
    result, rules = forward(*(f"-A FORWARD {options} -j DROP" for options in odd))
    assert (rules, result.exact) == ([], True)
    assert {4, 5, 6} < set(told(result.warnings))
    lines = f"-A FORWARD {odd[0]} -j scan", "-A FORWARD -m rt -j ACCEPT", "-A scan -j DROP"
    assert {5, 6} < set(told(forward(*lines, chains=["scan"])[0].warnings))


@pytest.mark.parametrize(
    "rule",
    [
        "-f -j DROP",
        "-p icmp --icmp-type 9 -j ACCEPT",
        "-m conntrack --ctstate ESTABLISHED,UNTRACKED -j ACCEPT",
    ],
)
def test_no_rule_is_left_out_without_a_word(rule):
    result, rules = forward(f"-A FORWARD {rule}")
    assert (rules, 4 in told(result.warnings)) == ([], True)


def test_raw_rules_that_a_stateful_policy_would_feel_are_differences():
    targets = "NOTRACK", "CT --notrack", "CT --helper ftp", "DROP"
    raw = "".join(f"-A PREROUTING -p tcp -j {target}\n" for target in targets)
    result = translate(Source("given", f"*raw\n{raw}COMMIT\n{table()}"))
    assert list(told(result.differences)) == [2, 3, 4]


def test_broadcasts_that_input_accepted_and_forward_drops_get_a_warning():
    def warned(protocol):
        result, _ = forward("-P INPUT DROP", f"-A INPUT -p {protocol} -j ACCEPT")
        return "broadcast to a subnet" in str(result.warnings)

    assert (warned("udp"), warned("tcp")) == (True, False)


def test_address_types_leave_input_to_the_rules_after_them():
    returns = [f"-A own -m addrtype --dst-type {kind} -j RETURN" for kind in ("LOCAL", "MULTICAST")]
    text = table("-A INPUT -j own", *returns, "-A own -j DROP", chains=["own"])
    result = translate(Source("given", text))
    rules = model(result).policies[0].rules
    assert [(rule.destination.text, rule.action) for rule in rules[1:3]] == [
        ("255.255.255.255", "drop"),
        ("self, broadcast", "accept"),
    ]


def test_an_outgoing_interface_is_named_if_the_file_has_no_incoming_one():
    assert forward("-A FORWARD -o wan -j ACCEPT")[1] == [
        ANY | {"out_interface": "wan", "action": "accept"}
    ]


def test_a_wildcard_stands_for_the_interfaces_that_were_given():
    given = {"eth0": [], "eth1": [], "wlan0": []}
    _, rules = forward("-A FORWARD -i eth+ -j ACCEPT", interfaces=given)
    assert rules[0]["in_interface"] == ["eth0", "eth1"]
    with pytest.raises(PalisadeError, match=r"an interface: .*not an IP address"):
        forward(interfaces={"eth0": ["nonsense"]})


def test_other_spellings_mean_the_same():
    _, plain = forward("-A FORWARD ! -s 10.0.0.0/8 -p tcp -m tcp --dport 22 -j ACCEPT")
    other = "[3:180] --append forward --src ! 10.1.2.3/255.0.0.0 -p TCP --dport ssh -j accept"
    assert forward(other)[1] == plain
    assert [rule["service"] for rule in forward(TCP, "-I FORWARD 2 -p udp -j DROP")[1]] == [
        "udp",
        "tcp",
    ]


def test_the_family_is_found_and_a_missing_one_is_reported():
    assert "no table for IPv6" in told(translate(sample("office.rules")).warnings)[7]
    joined = Source("both", sample("office.rules").content + sample("office6.rules").content)
    assert [policy.name for policy in model(translate(joined)).policies] == ["ipv4", "ipv6"]
    for source, options in (Source("rules.v6", table()), {}), (Source("x", table()), {"family": 6}):
        assert [policy.name for policy in model(translate(source, **options)).policies] == ["ipv6"]


def test_hostile_comments_stay_names():
    comments = ["x, action: accept}", "no", "no", "*a &b #c", "-j", '\\" \u2028: [', "é" * 200]
    result, rules = forward(
        *(
            f'-A FORWARD -p tcp --dport {port} -m comment --comment "{comment}" -j DROP'
            for port, comment in enumerate(comments)
        )
    )
    names = [rule.name for rule in model(result).policies[0].rules[2:-1]]
    assert names == [*comments[:2], "no-2", *comments[3:5], '" \\u2028: [', "é" * 63]
    assert {rule["action"] for rule in rules} == {"drop"}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (HEAD + TCP, 1, "no COMMIT"),
        (table("-A nowhere -j DROP"), 4, "not declared"),
        (table("-A FORWARD --dport 22 -j DROP"), 4, "-p tcp"),
        (table("-A FORWARD -s"), 4, "nothing follows"),
        (table('-A FORWARD -m comment --comment "open -j DROP'), 4, "no end"),
        (table("-A FORWARD -j a", "-A a -j b", "-A b -g a", chains="ab"), 8, "loop"),
        (table() + TCP, 5, "in no table"),
        ("*nat\nCOMMIT\n", 1, "no filter table"),
    ],
)
def test_a_file_that_iptables_would_refuse_is_refused(text, line, words):
    assert words in refused(translate, text)[line]


def test_chains_that_expand_past_the_limits_are_refused(capped):
    def nested(depth, calls):
        lines = [f"-A c{n} -j c{n + 1}" for n in range(depth) for _ in range(calls)]
        return table("-A FORWARD -j c0", *lines, chains=[f"c{n}" for n in range(depth + 1)])

    with capped():
        assert "more than 100,000 rules" in str(refused(translate, nested(30, 4)))
        assert "more than 32 deep" in str(refused(translate, nested(2000, 1)))
    assert translate(Source("given", nested(31, 1))).exact


def test_returns_that_shatter_the_traffic_are_refused(capped):
    cuts = (f"-s 10.{n}.0.0/15 -d 11.0.0.{n} -p tcp --dport {n} --sport {n}" for n in range(256))
    text = table(*(f"-A FORWARD {cut} -j RETURN" for cut in cuts))
    with capped():
        assert "too many pieces" in str(refused(translate, text))
