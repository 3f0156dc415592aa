"""ClassBench sets, and CSV lists."""

import pytest
import yaml

from palisade.importers import Source, classbench, inventory

from .support import model, refused, sample, told


def listed(text, **options):
    return yaml.load(inventory.translate(Source("given", text), **options).text, yaml.BaseLoader)


def test_classbench_filters_become_rules_with_alternate_actions():
    result = classbench.translate(sample("five.classbench"))
    assert [
        (rule.source.text, rule.service.text, rule.condition_text, rule.action)
        for rule in model(result).policies[0].rules
    ] == [
        ("10.1.0.0/24", "tcp/80", "", "accept"),
        ("10.1.0.5", "udp/0-1023", "source_port 1024-65535", "drop"),
        ("10.1.0.0/16", "udp", "", "accept"),
        ("10.1.0.0/16", "tcp", "", "drop"),
        ("0.0.0.0/0", "any", "", "accept"),
    ]
    assert [(each.line, "flags" in each.cause) for each in result.warnings] == [(4, True)]
    dropping = model(classbench.translate(sample("five.classbench"), actions="drop"))
    assert {rule.action for rule in dropping.policies[0].rules} == {"drop"}


def test_each_wrong_classbench_line_is_reported():
    ends, every = "@10.0.0.0/8 10.0.0.0/8", "0 : 65535"
    lines = [
        f"@10.0.0.0/33 10.0.0.0/8 {every} {every} 0x06/0xFF",
        f"{ends} {every} {every} 0x06/0xFF",
        f"{ends} 9 : 1 {every} 0x06/0xFF",
        ends,
    ]
    assert set(refused(classbench.translate, "\n".join(lines))) == {1, 3, 4}


def test_classbench_ports_of_a_protocol_that_has_none_are_left_out_with_a_warning():
    line = "@10.0.0.0/8 10.0.0.0/8 53 : 53 80 : 80 0x2f/0xFF"
    result = classbench.translate(Source("given", line))
    (rule,) = model(result).policies[0].rules
    assert (rule.service.text, rule.condition) == ("gre", None)
    assert "no ports" in told(result.warnings)[1]


def test_a_list_of_gateways():
    assert listed(sample("gateways.csv").content)["gateways"] == {
        "paris": {
            "address": "192.0.2.1",
            "networks": ["10.1.0.0/24", "2001:db8:1::/64"],
            "tags": ["site", "eu"],
        },
        "oslo": {
            "address": "10.2.0.1",
            "public_address": "192.0.2.2",
            "networks": ["10.2.0.0/24"],
            "tags": ["site"],
        },
        "Zürich": {"address": "192.0.2.3", "networks": ["10.3.0.0/24"], "tags": ["site"]},
    }


@pytest.mark.parametrize(
    "text",
    [
        "name,network\nlab,10.1.0.0/24\nlab,10.2.0.0/24",
        'Name;Subnets (CIDR)\nlab;"10.1.0.0/24\n10.2.0.0 255.255.255.0"',
        "sep=|\nLAN 1|LAN 2|Name\n10.1.0.0/24|10.2.0.0/24|lab",
        "name\tIP address\tnetmask\nlab\t10.1.0.0\t255.255.255.0\nlab\t10.2.0.0\t/24",
        "name,start,end\nlab,10.1.0.0,10.1.0.255\nname,start,end\nlab,10.2.0.0,10.2.0.255",
        "name, range\nlab, 10.1.0.0 \N{EN DASH} 10.1.0.255; 10.2.0.0 / 24",
    ],
)
def test_a_list_of_networks_in_each_layout(text):
    assert listed(text)["networks"] == {"lab": ["10.1.0.0/24", "10.2.0.0/24"]}


def test_a_gateways_address_may_be_dynamic():
    text = "gateway,address,networks\nnice,Dynamic,10.4.0.0/24"
    assert listed(text)["gateways"]["nice"]["address"] == "dynamic"


def test_what_is_not_read_is_reported_and_not_shown():
    text = "name,address,Password\nparis,192.0.2.1,hunter2\nTotal: 1,,"
    result = inventory.translate(Source("given", text))
    warnings = told(result.warnings)
    assert all(words in warnings[1] for words in ('"Password" is left out', "--kind"))
    assert "left out" in warnings[3]
    assert "hunter2" not in repr(result)
    assert listed(text, kind="networks")["networks"] == {"paris": ["192.0.2.1"]}


def test_names_that_differ_only_in_their_spelling_are_one():
    text = "name,network\nZ\u00fcrich,10.1.0.0/24\nZu\u0308rich,10.2.0.0/24\nZÜRICH,10.3.0.0/24"
    assert list(listed(text)["networks"]) == ["Zürich"]
    assert list(told(inventory.translate(Source("given", text)).warnings)) == [4]


def test_hostile_names_stay_names():
    names = [
        "no",
        "007",
        "1e3",
        "a: {b}",
        "*x",
        "#y' #",
        "=cmd|z",
        "!!python/none",
        "~",
        "<<x",
        "\\",
    ]
    rows = "".join(f'"{name}",10.{n}.0.0/16\n' for n, name in enumerate(names))
    text = inventory.translate(Source("given", "name,network\n" + rows)).text
    assert list(yaml.safe_load(text)["networks"]) == names


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("oslo,192.0.2.300,,", "not an IP address"),
        ("oslo,192.0.2.2,10.2.0.1/24,", "host bits"),
        ("paris,192.0.2.9,,", "line 2 gives this name another address"),
        ("oslo,192.0.2.2,10.2.0.0 0.0.0.255,", "could be a mask"),
        ("oslo,192.0.2.2,0.0.0.0 0.0.0.0,", "could be a mask"),
        ("oslo,192.0.2.2,10.2.0.9 255.255.255.255,", "could be a mask"),
        (",192.0.2.2,,", "no name"),
        ("any,192.0.2.2,,", "meaning of its own"),
        ("oslo,192.0.2.2,10.2.0.0/24,10.3.0.0/24,site", "5 cells"),
        ('oslo,192.0.2.2,"10.2.0.0/24\nrome,192.0.2.3', "no end"),
    ],
)
def test_a_wrong_row_is_refused_at_its_line(row, words):
    text = f"name,address,networks,tags\nparis,192.0.2.1,,\n\n{row}\n"
    assert words in refused(inventory.translate, text)[4]
