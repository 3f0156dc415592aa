"""The shared draft: nothing is lost, and nobody is overwritten silently."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from palisade.editing.lines import Side
from palisade.editing.outline import Ref, Section
from palisade.errors import ConflictError, InvalidError, PalisadeError, PolicyError
from palisade.policy import reader
from palisade.services import Services
from palisade.services.drafts import edits, reviewing
from palisade.services.drafts.background import Background
from palisade_db import DatabaseError
from palisade_lab.base import CHECKOUT

EXAMPLE = (CHECKOUT / "examples/two-sites.yaml").read_text()
WEB, DB = (Ref(Section.RULES, name, "sites") for name in ("web", "db"))
# It covers no gateway, so deploying it needs none.
OBJECTS = "version: 1\nnetworks:\n  a: [10.0.0.1]  # first\n  b: [10.0.0.2]\n"
A, B = (Ref(Section.NETWORKS, name) for name in "ab")

on_sqlite = pytest.mark.parametrize("environ", ["sqlite"], indirect=True)


@pytest.fixture
def services(environ):
    with closing(Services.open(environ)) as services:
        yield services
        with services.exclusive():  # a deployment may still be closing
            pass


@pytest.fixture
def ada(services):
    return services.acting_as("ada").drafts


@pytest.fixture
def bob(environ, services):
    """At another server, on the same database."""
    with closing(Services.open(environ)) as other:
        yield other.acting_as("bob").drafts


def version(drafts):
    return drafts.view().status.version


def load(drafts, text):
    drafts.replace(version(drafts), text.encode())


def change(drafts, ref, **fields):
    drafts.change(ref, drafts.view().item(ref).stamp, fields)


def apply(services, text):
    services.apply(reader.parse(text.encode(), "policy.yaml"))


def test_two_people_on_one_rule(ada, bob):
    load(ada, EXAMPLE)
    assert bob.view().source == EXAMPLE
    web, db, seen = ada.view().item(WEB), ada.view().item(DB), version(ada)
    change(bob, WEB, service=["tcp/443"])

    for attempt in (
        lambda: ada.change(WEB, web.stamp, {"action": "drop"}),
        lambda: ada.remove(WEB, web.stamp),
        lambda: ada.replace(seen, EXAMPLE.encode()),
        lambda: ada.discard(seen),
    ):
        with pytest.raises(ConflictError):
            attempt()
    ada.change(DB, db.stamp, {"log": "true"})
    expected = EXAMPLE.replace("[tcp/80, tcp/8000-8080]", "[tcp/443]")
    assert bob.view().source == expected.replace("{name: db,", "{name: db, log: true,")
    assert bob.view().status.authors == ("bob", "ada")

    bob.move(WEB, "db", before="no-telnet")
    with pytest.raises(ConflictError, match="changed the order"):
        ada.move(WEB, "db", to=2)
    assert ada.view().names(Section.RULES, "sites") == ["web", "no-telnet", "db"]


def test_simultaneous_edits_all_arrive(ada, bob):
    def add(n):
        (ada, bob)[n % 2].add(Ref(Section.NETWORKS, f"n{n}"), {"members": [f"10.0.0.{n}"]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(8)))
    assert sorted(ada.view().names(Section.NETWORKS)) == [f"n{n}" for n in range(8)]


@on_sqlite
@pytest.mark.parametrize("quick_to_read", [0, 200])
def test_an_invalid_edit_is_refused_with_cause_and_mend(ada, monkeypatch, quick_to_read):
    monkeypatch.setattr(edits, "QUICK_TO_READ", quick_to_read)
    load(ada, EXAMPLE)
    with pytest.raises(PolicyError, match=r'named "databses".\nDid you mean "databases"\?'):
        change(ada, WEB, to=["databses"])
    with pytest.raises(InvalidError, match="another rule is named"):
        ada.add(DB, {"action": "drop"})
    with pytest.raises(PolicyError, match="no far end"):
        change(ada, Ref(Section.GATEWAYS, "oslo"), networks=["10.3.0.0/24"])
    assert ada.view().source == EXAMPLE
    change(ada, WEB, to=["databases"])
    assert ada.view().item(WEB).fields["to"] == "databases"


@on_sqlite
def test_a_search_finds_words_and_addresses(ada):
    load(ada, EXAMPLE)

    def found(search):
        return [item.ref.name for item in ada.view().items(Section.RULES, "sites", search).items]

    assert found("TCP/ drop") == ["no-telnet"]
    assert found("10.2.0.33") == ["db"]
    assert found("10.1.0.5") == ["db", "web"]
    assert found("service") == []


@on_sqlite
def test_an_apply_under_an_open_draft_is_brought_in_and_never_undone(services, ada):
    apply(services, OBJECTS)
    change(ada, A, members=["10.0.0.7"])
    apply(services, OBJECTS.replace("0.2]", "0.8]"))
    with pytest.raises(ConflictError, match="revision 2 was made after"):
        ada.deploy(version(ada))
    ada.catch_up(version(ada), 2)
    joined = OBJECTS.replace("0.1]", "0.7]").replace("0.2]", "0.8]")
    assert ada.view().source == joined

    apply(services, joined.replace("0.7]", "0.9]"))
    with pytest.raises(ConflictError, match="revision 3 was made after you looked"):
        ada.catch_up(version(ada), 2, Side.OURS)
    with pytest.raises(ConflictError, match="clash in 1 place"):
        ada.catch_up(version(ada), 3)
    ada.catch_up(version(ada), 3, Side.OURS)
    started = ada.deploy(version(ada), "Move a")
    assert services.deployments.get(started).revision == 4
    assert (services.export(), services.revisions()[0].author) == (joined, "ada")
    assert not ada.view().status.edited


@on_sqlite
def test_a_draft_that_comes_back_by_way_of_git_is_done(services, ada):
    load(ada, OBJECTS)
    apply(services, ada.view().source)
    apply(services, OBJECTS.replace("0.2]", "0.8]"))
    status = ada.view().status
    assert (status.edited, status.behind, status.latest) == (False, False, 2)


def test_approval_is_by_a_second_person_and_void_after_an_edit(services, ada, bob):
    apply(services, OBJECTS)
    ada.require_approval(True)
    change(ada, A, members=["10.0.0.7"])
    for author in ada, services.acting_as("ada (token ci)").drafts:
        with pytest.raises(InvalidError, match="cannot approve"):
            author.approve(version(ada))
    read = version(bob)
    bob.approve(read)
    change(ada, B, members=["10.0.0.8"])
    with pytest.raises(InvalidError, match="not been approved"):
        ada.deploy(version(ada))
    with pytest.raises(ConflictError):
        bob.approve(read)
    bob.approve(version(bob))
    ada.deploy(version(ada))
    assert services.audit.search("draft deploy")[0][0].detail == "edits by ada; approved by bob"

    with pytest.raises(InvalidError, match="so does a rollback"):
        ada.roll_back(1, latest=2)
    ada.require_approval(False)
    with pytest.raises(PalisadeError, match="revision 2 was stored after"):
        ada.roll_back(1, latest=1)
    ada.roll_back(1, latest=2)
    assert services.export() == OBJECTS


@on_sqlite
def test_review_and_comparison(services, ada, monkeypatch):
    load(ada, EXAMPLE)
    asked, answer = threading.Event(), threading.Event()
    plan = Services.plan
    monkeypatch.setattr(Services, "plan", lambda *a: (asked.set(), answer.wait(), plan(*a))[2])
    review = ada.review(patience=30)
    assert asked.wait(30)
    assert review.plan is None  # it has not waited for the gateways
    answer.set()
    assert [outcome.passed for outcome in review.checks.outcomes] == [True] * 4
    (tunnel,) = review.comparison.effects.tunnels
    assert (tunnel.kind, tunnel.ends) == ("added", ("oslo", "paris"))

    change(ada, DB, action="accept", **{"with": None})
    (error,) = ada.checks(patience=30).errors
    assert "tcp/5432" in error.cause
    with pytest.raises(PalisadeError):
        ada.deploy(version(ada))
    assert ada.view().status.edited


@on_sqlite
def test_a_large_policy_is_checked_in_another_process_to_the_same_end(ada, bob, monkeypatch):
    load(ada, EXAMPLE.replace("tcp/23, action: drop", "tcp, action: drop"))
    here = ada.checks(patience=60)
    monkeypatch.setattr(reviewing, "LARGE", 0)
    monkeypatch.setattr(reviewing, "analysis", None)
    assert bob.checks(patience=60) == here
    assert "shadowed" in [finding.kind for finding in here.findings]


def test_a_burst_of_jobs_runs_the_first_and_the_last():
    ran, release, background = [], threading.Event(), Background(lambda: "failed")
    started = threading.Event()
    background.ask(0, lambda: (started.set(), release.wait(), ran.append(0)))
    assert started.wait(30)
    futures = [background.ask(n, lambda n=n: ran.append(n)) for n in (1, 2, 3)]
    release.set()
    futures[-1].result(30)
    assert ran == [0, 3]
    background.ask(1, lambda: ran.append(1)).result(30)
    assert ran == [0, 3, 1]
    assert background.ask(4, lambda: 1 / 0).result(30) == "failed"


@pytest.mark.parametrize(("error", "traced"), [(DatabaseError, False), (KeyError, True)])
def test_only_a_bug_in_a_background_job_is_logged_with_a_traceback(caplog, error, traced):
    def job():
        raise error("it went away")

    assert Background(lambda: "failed").ask("key", job).result(30) == "failed"
    assert ("it went away" in caplog.text, "Traceback" in caplog.text) == (True, traced)
