"""What users have stored. Every later version must open each folder of `stored/`."""

import json
from contextlib import closing

import pytest

from palisade.services import Services
from palisade_lab.gateway import STATE_DIR

from ..fleet.support import Palisade
from .specimen import DRAFT, LATEST, PASSWORD, POLICY, STORED, dump_state, impersonate, load


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def specimen(request):
    return request.param


@pytest.fixture
def palisade(specimen, site, tmp_path):
    """The specimen's store, beside a gateway that has started from the specimen's state."""
    paris = site["paris"]
    impersonate(paris)
    load((specimen / "state.sql").read_text(), tmp_path / "state.db")
    state = (tmp_path / "state.db").read_bytes().hex().upper()
    paris.run(
        ["sh", "-c", f"rm {STATE_DIR}/*.db*; basenc -d --base16 >{STATE_DIR}/state.db"], state
    )
    paris.agent.start()

    (tmp_path / "data").mkdir()
    move = f"UPDATE gateways SET port = {paris.relay.port};"
    load((specimen / "store.sql").read_text() + move, tmp_path / "data/palisade.db")
    palisade = Palisade(tmp_path)
    palisade.environ["PALISADE_STORE_KEY"] = (specimen / "store-key.txt").read_text()
    return palisade


def test_all_that_was_stored_is_there_and_in_force(specimen, palisade, site, tmp_path):
    def passing():
        flows = [("203.0.113.9", "tcp/80"), ("203.0.113.9", "tcp/443"), ("172.16.1.5", "tcp/443")]
        return [site.verdict("10.1.0.5", *flow) == "clear" for flow in flows]

    assert passing() == [False, True, False]
    assert palisade.status()["paris"]["state"] == "in sync"
    assert (palisade("export").stdout, palisade("export", 1).stdout) == (LATEST, POLICY)
    (tmp_path / "policy.yaml").write_text(LATEST)
    (change,) = json.loads(palisade("plan", tmp_path / "policy.yaml", "--json").stdout)["gateways"]
    assert (change["error"], change["rows"]) == (None, 0), "the same file gives the same rows"

    answers = palisade("ca", "export").stdout + palisade("key", "reveal", "initech").stdout
    assert answers == (specimen / "answers.txt").read_text()
    assert "gateway add" in palisade("audit").stdout
    with closing(Services.open(palisade.environ)) as services:
        assert services.access.users.authenticate("admin", PASSWORD).role == "administrator"
        assert [token.name for token in services.access.tokens.all()] == ["ci"]
        assert services.drafts.view().source == DRAFT

    palisade("rollback", "--yes")
    assert passing() == [True, False, False]


def test_the_present_formats_have_a_specimen(site, tmp_path):
    folder, _ = dump_state(site["paris"], tmp_path)
    assert folder.is_dir(), "add one, as specimen.py says"
