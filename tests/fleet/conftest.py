from contextlib import ExitStack, closing

import pytest

from palisade.services import Services
from palisade_lab import sites

pytest.register_assert_rewrite("tests.fleet.support", "tests.server.support")

from .support import FOUR, Fleet, LossyPath, Palisade  # noqa: E402


@pytest.fixture
def palisade(tmp_path):
    return Palisade(tmp_path)


@pytest.fixture
def paris(palisade, site):
    """One gateway without IPsec, added to the store."""
    palisade.enrol(site["paris"])
    return site["paris"]


@pytest.fixture(scope="module")
def four_sites(lab):
    with sites(lab, *FOUR) as net:
        yield net


@pytest.fixture
def fleet(palisade, four_sites, monkeypatch):
    """Four gateways without IPsec, in a new store. They keep the rows of the test before."""
    monkeypatch.setattr("palisade.snmp.agent._BUSY", (1.0,))  # give up on a silent one sooner
    monkeypatch.setattr("palisade.services.deployments.options._ANSWER_SECONDS", 0)
    with ExitStack() as stack:
        paths = {name: stack.enter_context(LossyPath(four_sites[name])) for name in FOUR}
        for name, path in paths.items():
            palisade.enrol(four_sites[name], endpoint=path.endpoint)
        services = stack.enter_context(closing(Services.open(palisade.environ)))
        yield Fleet(four_sites, paths, services)
    for gateway in four_sites.gateways.values():
        if not gateway.agent.running:
            gateway.agent.start()
