from pathlib import Path

import pytest

from palisade.errors import PolicyError
from palisade.importers import Source, classbench, inventory, iptables, swanctl
from palisade.policy import reader

SAMPLES = Path(__file__).with_name("samples")
INTERFACES = {"lan": ["10.1.0.0/16", "2001:db8:1::/48"], "wan": ["any"]}
IMPORTERS = {
    "office.rules": lambda source: iptables.translate(source, interfaces=INTERFACES),
    "swanctl.conf": swanctl.translate,
    "five.classbench": classbench.translate,
    "gateways.csv": inventory.translate,
    "networks.csv": inventory.translate,
}


def sample(name):
    return Source(name, (SAMPLES / name).read_text(encoding="utf-8"))


def model(imported):
    return reader.parse(imported.text.encode(), "imported.yaml")


def told(problems):
    """What is said of each line."""
    found = {}
    for problem in problems:
        found[problem.line] = f"{found.get(problem.line, '')}{problem}\n"
    return found


def refused(translate, content, **options):
    with pytest.raises(PolicyError) as caught:
        translate(Source("given", content), **options)
    return told(caught.value.problems)
