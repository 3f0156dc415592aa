"""What the fleet's pages show, and that they never wait for a gateway."""

import html
import re
from datetime import timedelta
from pathlib import Path

import pytest

import palisade
from palisade.services.monitoring import monitor
from palisade.services.reports import State
from palisade_console import formats
from palisade_db import DatabaseError
from palisade_lab import eventually

from .scenes import tunnel


def test_list_follows_the_fleet(admin, fleet):
    assert "No gateways yet" in admin.words("/gateways")
    fleet.put("paris", tunnels=[tunnel("oslo")])
    fleet.put("oslo", state=State.UNREACHABLE)
    admin.await_words("/gateways", "oslo web Unreachable .* paris web In sync 7 deployed .* 1 up")
    assert "All 2 In trouble 1" in admin.words("/gateways")
    for narrowed in "q=UNREACH", "show=troubled":
        assert re.findall("oslo|paris", admin.words(f"/gateways?{narrowed}")) == ["oslo"]

    fleet.put("oslo")
    admin.await_words("/gateways", "oslo web In sync")
    del fleet.by_name["oslo"]
    admin.await_words("/gateways", "All 1 ")
    assert admin.get("/gateways/oslo").status_code == 404


def test_overview_names_what_needs_attention(admin, fleet):
    pairs = [("hub", name) for name in ("oslo", "paris", "rome")]
    fleet.join(pairs)
    admin.await_words("/", "All is well Gateways in order 4 / 4 .* Tunnels up 3 / 3")
    fleet.join(pairs, {("hub", "rome"): "down"})
    fleet.put("oslo", "no answer came", State.UNREACHABLE)
    admin.await_words(
        "/",
        "3 / 4 .* 2 / 3 .* Needs attention oslo · Unreachable No answer came "
        "hub ↔ rome · Down The peer refused strong .* rome · Tunnel to hub is down",
    )


def test_gateway_shows_drift_rules_and_exemptions(admin, fleet):
    fleet.put("paris", state=State.DRIFT)
    admin.await_words("/gateways/paris", "1 row changed after the deployment.* web web Added web")
    admin.await_words("/gateways/paris/rules", "web · logged 1,234 5.6 MB Anything else Drop 42")
    assert "outside their tunnel: 17" in admin.words("/gateways/paris/rules")
    assert "exempt web" in admin.words("/gateways/paris/exemptions")


def test_tunnel_shows_its_sas_and_traffic_from_either_end(admin, fleet):
    fleet.join([("paris", "oslo")])
    admin.await_words("/tunnels", "All 1 .* oslo ↔ paris strong Up")
    page = "/tunnels/paris/to-oslo"
    admin.await_words(page, "paris ↔ oslo Up .* 00c0ffee strong ESP, tunnel mode 1 minute 3 900 B")
    fleet.put("paris", tunnels=[tunnel("oslo", out_octets=2_000_000, in_octets=3000)])
    for shown in page, f"{page}?span=month", "/gateways/paris?span=day":
        admin.await_words(shown, "Received 3.0 kB, at most .* Sent 2.0 MB, at most")
    assert "Received 0 B, at most" in admin.words("/tunnels/oslo/to-paris")


def test_lost_gateway_shows_the_cause_and_nothing_old(admin, fleet):
    fleet.put("paris", tunnels=[tunnel("oslo")])
    admin.await_words("/gateways/paris/rules", "web-1")
    fleet.put("paris", "no answer from `snmpd`", State.UNREACHABLE)
    admin.await_words("/gateways/paris", "Unreachable")
    assert "No answer from <code>snmpd</code>" in admin.get("/gateways/paris").text
    assert "web-1" not in admin.words("/gateways/paris/rules")
    page = admin.words("/tunnels/paris/to-oslo")
    assert "paris ↔ oslo Unknown" in page
    assert "00c0ffee" not in page


def test_long_policy_is_paged_and_searched(admin, fleet):
    fleet.put("paris", rule_count=250)
    admin.await_words("/gateways/paris/rules", "web-1")

    def shown(query):
        found = re.findall(r"(\d+) web-\1 ", admin.words(f"/gateways/paris/rules?{query}"))
        return [int(number) for number in found]

    assert 'href="?q=web&amp;page=2"' in admin.get("/gateways/paris/rules?q=web").text
    assert shown("page=x") == list(range(1, 101))
    assert shown("page=2") == list(range(101, 201))
    assert shown(f"page={10**30}")[-1] == 250
    assert shown("q=protect+web-249") == [249]


@pytest.mark.parametrize("name", ["eu/paris", "..", "50%2F", "a?b#c", "Troms\u00f8 2"])
def test_any_name_has_a_working_link(admin, fleet, name):
    fleet.put(name)
    admin.await_words("/gateways", re.escape(name))
    (link,) = re.findall(r'href="(/gateways/[^."/][^"/]*)"', admin.get("/gateways").text)
    assert f"<h1>{name}</h1>" in admin.get(html.unescape(link)).text


def test_whatever_is_missing_gets_the_same_page_with_its_cause(admin):
    for path, cause in {
        "/users/nobody": 'No user is named "nobody"',
        "/objects/networks/lan": 'The draft has no network "lan"',
        "/deployments/9": "There is no deployment 9",
        f"/history/{10**30}": "There is no revision 1000",
        "/history/9/roll-back": "There is no revision 9",
    }.items():
        assert admin.get(path).status_code == 404, path
        assert admin.words(path).partition("Not found ")[2].startswith(cause), path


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
    for page in "/", "/gateways", "/gateways/paris", "/gateways/paris/rules":
        assert "Checking" in admin.words(page)


def test_buttons_answer_while_their_gateway_does_not(admin, fleet, services, monkeypatch):
    calls = []

    def command(*arguments):
        calls.append(arguments)
        fleet.hang_over.wait()

    monkeypatch.setattr(services, "tunnel_command", command)
    fleet.join([("paris", "oslo")])
    page = "/tunnels/paris/to-oslo"
    admin.await_words(page, "Rekey")
    for _click in range(2):
        assert admin.submit(f"{page}/command", command="rekey").location == page
    assert "Asking paris to rekey" in admin.words(page)
    fleet.hang_over.set()
    admin.await_words(page, "is replacing")
    assert calls == [("paris", "to-oslo", "rekey")]


def test_dead_gateway_does_not_delay_the_others(admin, fleet):
    fleet.put("paris")
    fleet.put("oslo", state=State.UNREACHABLE)
    admin.await_words("/gateways", "Unreachable")
    fleet.hanging.add("oslo")
    assert fleet.hang_reached.wait(10)
    fleet.put("paris", state=State.DRIFT)
    admin.await_words("/gateways", "Drift")


def test_hits_add_up_over_the_fleet_but_rules_are_kept_only_in_view(admin, fleet, services):
    fleet.put("paris")
    fleet.put("oslo")
    admin.await_words("/gateways/paris/rules", "web-1")
    eventually(lambda: services.monitor.hits() == {("web", "web-1"): 2468}, "both gateways' hits")
    assert [bool(reading.rules) for reading in services.monitor.readings()] == [False, True]
    del fleet.by_name["oslo"]
    eventually(lambda: services.monitor.hits() == {("web", "web-1"): 1234}, "one gateway's hits")


def test_failing_store_shows_in_health_and_old_states_lapse(admin, stranger, fleet, monkeypatch):
    fleet.put("paris")
    admin.await_words("/gateways", "In sync")
    assert stranger.get("/health").json == {"status": "ok"}

    fleet.error = DatabaseError("it is gone")
    fleet.hanging.add("paris")
    monkeypatch.setattr(monitor, "STALE_AFTER", timedelta(milliseconds=200))
    admin.await_words("/gateways", "In trouble 1 .* paris web Unknown")
    fleet.hang_over.set()
    eventually(lambda: stranger.get("/health").status_code == 503, "a failing health check")

    fleet.error = None
    eventually(lambda: stranger.get("/health").status_code == 200, "a passing health check")


def test_each_piece_of_advice_that_is_reworded_is_one_that_the_services_give():
    sources = "".join(path.read_text() for path in Path(palisade.__file__).parent.rglob("*.py"))
    assert [advice for advice in formats._ADVICE if advice not in sources] == []
    assert formats.sentence("it was released.\nApply again.") == "It was released.\nDeploy again."


def test_sentence_keeps_the_case_of_a_file_or_a_host():
    for message in "policy.yaml:9: it has no tunnel.", "gw.example.org:161 does not answer.":
        assert formats.sentence(message) == message


def test_size_takes_the_next_unit_where_it_would_round_up_to_it():
    sizes = map(formats.size, (999, 1000, 999_949, 999_951, 999_999_999))
    assert list(sizes) == ["999 B", "1.0 kB", "999.9 kB", "1.0 MB", "1.0 GB"]


def test_a_gateways_page_has_the_counters_of_its_defences(admin, fleet):
    fleet.put("paris")
    admin.await_words("/gateways/paris", "SYN guard Of policy web.* Untrusted SYNs dropped 8,765")
    admin.await_words("/gateways/paris", "Rate monitor .* Busy prefix Sent/s web.* 4,321")
    assert "5,678 packets" in admin.words("/gateways/paris/exemptions")
