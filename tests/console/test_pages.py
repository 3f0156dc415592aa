"""What the pages show, and that they never wait for a gateway."""

import html
import re
from datetime import timedelta

import pytest

from palisade.services.reports import State
from palisade_console import monitor
from palisade_db import DatabaseError
from palisade_lab import eventually

MARKUP = """"'><img src=x>`<i>`{{7*7}}"""


def text_of(answer):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def await_page(visitor, path, words):
    def attempt():
        answer = visitor.get(path)
        return answer if words in text_of(answer) else None

    return eventually(attempt, f"{words!r} at {path}", timeout=10)


def test_empty_fleet_says_what_to_do(admin):
    assert "palisade gateway add" in text_of(admin.get("/", follow_redirects=True))


def test_list_follows_the_fleet(admin, fleet):
    fleet.put("paris")
    fleet.put("oslo", state=State.UNREACHABLE)
    page = text_of(await_page(admin, "/gateways", "2 gateways · 1 needs attention"))
    assert "paris web In sync 7 deployed just now 1 up" in page
    assert "oslo web Unreachable" in page
    assert "paris" not in text_of(admin.get("/gateways?q=UNREACH"))

    fleet.put("oslo")
    await_page(admin, "/gateways", "oslo web In sync")
    del fleet.by_name["oslo"]
    await_page(admin, "/gateways", "1 gateway ")
    assert admin.get("/gateways/oslo").status_code == 404


def test_gateway_shows_rules_tunnels_and_exemptions(admin, fleet):
    fleet.put("paris")
    page = text_of(await_page(admin, "/gateways/paris", "web-1"))
    assert "Protect web logged 1,234 5.6 MB Anything else Drop 42" in page
    assert "Inbound web → web 00c0ffee web ESP, tunnel mode 1 minute 3 900 B" in page
    assert "exempt web" in page


def test_lost_gateway_shows_the_cause_and_nothing_old(admin, fleet):
    fleet.put("paris")
    await_page(admin, "/gateways/paris", "web-1")
    fleet.put("paris", "no answer from `snmpd`", State.UNREACHABLE)
    page = await_page(admin, "/gateways/paris", "Unreachable").text
    assert "No answer from <code>snmpd</code>" in page
    assert "web-1" not in page
    assert "00c0ffee" not in page


def test_long_policy_is_paged_and_searched(admin, fleet):
    fleet.put("paris", rule_count=10_000)
    await_page(admin, "/gateways/paris", "web-1")

    def shown(query):
        found = re.findall(r"(\d+) web-\1 ", text_of(admin.get(f"/gateways/paris?{query}")))
        return [int(number) for number in found]

    assert 'href="?q=web&amp;page=2"' in admin.get("/gateways/paris?q=web").text
    assert shown("page=x") == list(range(1, 101))
    assert shown("page=2") == list(range(101, 201))
    assert shown("page=999")[-1] == 10_000
    assert shown("q=protect+web-9999") == [9999]


def test_markup_stays_text(admin, stranger, fleet):
    fleet.put("paris", MARKUP)
    fleet.put(MARKUP, MARKUP)
    answers = [
        await_page(admin, "/gateways/paris", f"{MARKUP}-1"),
        await_page(admin, "/gateways", f"{MARKUP} {MARKUP}"),
        admin.get("/gateways", query_string={"q": MARKUP}),
        admin.get(f"/gateways/{MARKUP}-missing"),
        stranger.sign_in(name=MARKUP),
    ]
    for answer in answers:
        assert "&lt;img src=x&gt;" in answer.text
        assert not re.search(r"<img src=x|<i>", answer.text, re.IGNORECASE)


@pytest.mark.parametrize("name", ["eu/paris", "..", "50%2F", "a?b#c", "Troms\u00f8 2"])
def test_any_name_has_a_working_link(admin, fleet, name):
    fleet.put(name)
    listing = await_page(admin, "/gateways", name).text
    (link,) = re.findall(r'href="(/gateways/[^."/][^"/]*)"', listing)
    assert f"<h1>{name}</h1>" in admin.get(html.unescape(link)).text


def test_responses_forbid_foreign_content_and_caching(admin):
    for path in "/gateways", "/sign-in", "/missing":
        headers = admin.get(path).headers
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"


def test_pages_answer_while_a_gateway_is_being_asked(admin, fleet):
    fleet.hanging.add("paris")
    fleet.put("paris")
    assert fleet.hang_reached.wait(10)
    assert "Checking" in text_of(admin.get("/gateways"))
    assert "Checking" in text_of(admin.get("/gateways/paris"))


def test_dead_gateway_does_not_delay_the_others(admin, fleet):
    fleet.put("paris")
    fleet.put("oslo", state=State.UNREACHABLE)
    await_page(admin, "/gateways", "Unreachable")
    fleet.hanging.add("oslo")
    assert fleet.hang_reached.wait(10)
    fleet.put("paris", state=State.DRIFT)
    await_page(admin, "/gateways", "Drift")


def test_counters_are_read_only_for_a_gateway_in_view(admin, fleet):
    fleet.put("paris")
    fleet.put("oslo")
    await_page(admin, "/gateways/paris", "web-1")
    assert {name for names, rules in list(fleet.asked) if rules for name in names} == {"paris"}


def test_failing_store_shows_in_health_and_old_states_lapse(admin, stranger, fleet, monkeypatch):
    fleet.put("paris")
    await_page(admin, "/gateways", "In sync")
    assert stranger.get("/health").json == {"status": "ok"}

    fleet.error = DatabaseError("it is gone")
    monkeypatch.setattr(monitor, "STALE_AFTER", timedelta(milliseconds=500))
    eventually(lambda: stranger.get("/health").status_code == 503, "a failing health check")
    assert "In sync" not in await_page(admin, "/gateways", "1 needs attention").text

    fleet.error = None
    eventually(lambda: stranger.get("/health").status_code == 200, "a passing health check")
