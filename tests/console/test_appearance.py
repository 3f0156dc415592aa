"""The pages as a browser has them: users' text stays text, and all of it can be read and used."""

import html
import re
from urllib.parse import urljoin

import pytest

from palisade.services.reports import State

from .scenes import MARKUP, store_peer

LONG_NAME = "a-name-that-goes-on-" * 3
PAGES = [
    *("", "gateways", "gateways/oslo", "gateways/oslo/rules", "tunnels/hub/to-rome", "events"),
    *("enrol", "keys/secrets", "users/admin", "tokens", "audit", "tunnels", "users", "account"),
    *("gateways/oslo/exemptions", "keys", "keys/peers", "missing", f"keys/peers/{LONG_NAME}"),
]


@pytest.fixture
def busy(admin, fleet, services):
    """Fills every page, with `text` wherever a person or an agent can put any."""

    def busy(text):
        pairs = [("hub", name) for name in ("oslo", "rome", "bern", text)]
        fleet.join(pairs, text=text)
        admin.await_words("/", "Tunnels up 4")
        fleet.join(pairs, {("hub", "rome"): "down", ("hub", text): "degraded"}, text)
        fleet.put("oslo", text, State.DRIFT)
        fleet.put("bern", text, State.UNREACHABLE)
        admin.await_words("/events", "(?=.*is degraded)(?=.*Drifted)(?=.*Stopped)")
        admin.await_words("/gateways/oslo/rules", "Anything else")
        admin.submit("/users", name=text, role="editor", password="p" * 12)
        admin.submit("/keys/secrets", name=text, value="a secret")
        services.access.tokens.create(text, text, ["read"])
        services.access.sessions.open(text, text, text)

    return busy


def test_markup_stays_text_on_every_page_that_a_link_leads_to(busy, admin, stranger):
    busy(MARKUP)
    answers, waiting = {}, ["/", f"/gateways/{MARKUP}-missing"]
    while waiting:
        path = waiting.pop()
        answer = answers[path] = admin.get(path)
        if 'type="search"' in answer.text:
            answers[f"{path}?"] = admin.get(path, query_string={"q": MARKUP, "gateway": MARKUP})
        links = re.findall(r'<a [^>]*?href="(/[^"?#]*)"', answer.text)
        waiting += {urljoin(path, html.unescape(link)) for link in links} - {*answers, *waiting}
    answers["sign-in"] = stranger.sign_in(name=MARKUP)
    answers["refused form"] = admin.submit("/tokens", name=MARKUP)

    pages = {path: each.text for path, each in answers.items() if each.mimetype == "text/html"}
    assert [path for path, text in pages.items() if re.search("(?i)<img src=x|<i>", text)] == []
    showing = {path for path, text in pages.items() if "&lt;img src=x&gt;" in text}
    assert {"/", "/events", "/users", "/tokens", "/audit", "sign-in", "refused form"} <= showing


def test_pages_are_accessible_and_fit_a_phone(busy, browser, url, services, silent_gateway):
    busy(LONG_NAME)
    store_peer(services, LONG_NAME, "psk", "static")
    browser.get(f"{url}sign-in")
    faults = {"sign-in": browser.serious_faults()}
    browser.sign_in(url)
    overflow = "return document.documentElement.scrollWidth - innerWidth"
    for number, page in enumerate(PAGES):
        browser.look(dark=number % 2 == 1)
        browser.get(url + page)
        faults[page] = browser.serious_faults()
        browser.look(width=360)
        assert browser.execute_script(overflow) <= 0, page

    for label in "Reveal the keys", "Reveal":
        browser.press(label)
    browser.await_text("main", "Pre-shared key, as text.* Cipher key")
    assert browser.execute_script(overflow) <= 0
    browser.look(dark=True, width=720, media="print")
    faults["printed sheet"] = browser.serious_faults()
    assert {page: found for page, found in faults.items() if found} == {}

    browser.execute_script("document.querySelector('main').append(new Image())")
    assert [rule for rule, _ in browser.serious_faults()] == ["image-alt"]


def test_page_follows_the_fleet_and_its_dialogs_work(admin, fleet, browser, url):
    fleet.hanging.add("paris")
    fleet.put("paris")
    assert fleet.hang_reached.wait(10)
    browser.sign_in(url)
    browser.get(f"{url}gateways/paris")
    browser.await_text("#summary", "Checking")
    fleet.hang_over.set()
    browser.await_text("#summary", "In sync")

    browser.look(width=360, height=640)
    for label in "Menu", "API tokens", "Create a token":
        browser.press(label)
    browser.await_text("dialog[open]", "Scopes")
    bottom = "return document.querySelector('dialog[open]').getBoundingClientRect().bottom"
    assert browser.execute_script(bottom) <= 640
    browser.fill("dialog[open]", name="ci\n")
    browser.await_text("#secret", "^palisade_")
