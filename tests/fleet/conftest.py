import pytest

pytest.register_assert_rewrite("tests.fleet.support", "tests.server.support")

from .support import Palisade  # noqa: E402


@pytest.fixture
def palisade(tmp_path):
    return Palisade(tmp_path)


@pytest.fixture
def paris(palisade, site):
    """One gateway without IPsec, added to the store."""
    palisade.enrol(site["paris"])
    return site["paris"]
