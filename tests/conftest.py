"""The lab's fixtures. A lab starts on first use and lasts the session; networks last one test."""

import contextlib

import pytest

from palisade_lab import Lab, sites
from palisade_lab.base import CHECKOUT

SANITIZED_AGENT = CHECKOUT / "build/sanitize/palisade-agent"


@pytest.fixture(scope="session")
def lab():
    with Lab(ipsec=False, agent=SANITIZED_AGENT) as lab:
        yield lab


@pytest.fixture(scope="session")
def ipsec_lab():
    with Lab(ipsec=True, agent=SANITIZED_AGENT) as lab:
        yield lab


@pytest.fixture
def build():
    """Builds sites as `sites` does. Their logs are shown if the test fails."""
    with contextlib.ExitStack() as networks:

        def build(lab, *names, **options):
            network = networks.enter_context(sites(lab, *names, **options))
            networks.callback(lambda: print(network.logs()))
            return network

        yield build


@pytest.fixture
def site(build, lab):
    return build(lab, "paris")


@pytest.fixture
def clear_sites(build, lab):
    return build(lab, "paris", "oslo")


@pytest.fixture
def two_sites(build, ipsec_lab):
    return build(ipsec_lab, "paris", "oslo")


@pytest.fixture
def hub_and_spokes(build, ipsec_lab):
    return build(ipsec_lab, "paris", "oslo", "hub")
