"""The editor's script, in Chromium."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from palisade.editing.outline import Ref, Section
from palisade.policy import reader
from palisade_lab import eventually

from .scenes import MARKUP
from .test_editor_pages import EXAMPLE, OBJECTS, load

WEB = Ref(Section.RULES, "web", "sites")


@pytest.fixture
def table(browser, url, stranger, drafts):
    """The browser at the rule table. No test here may make it load the page again."""
    load(drafts, EXAMPLE)
    browser.sign_in(url)
    browser.get(f"{url}policy")
    browser.execute_script("window.stayed = true")
    yield browser
    assert browser.execute_script("return window.stayed")


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def keys(browser, *presses):
    ActionChains(browser).send_keys(*presses).perform()


def await_order(browser, *names):
    script = "return [...document.querySelectorAll('tr[data-name]')].map((row) => row.dataset.name)"
    eventually(lambda: browser.execute_script(script) == list(names), f"the order {names}")


def test_a_rule_is_edited_in_its_row_with_a_picker(table, drafts):
    drafts.add(Ref(Section.NETWORKS, f"data {MARKUP}"), {"members": ["10.2.0.99"]})
    before = drafts.view().source
    find(table, "tr[data-name=web] [data-label=To]").click()
    table.await_text("tr.editing", "Save")
    assert not find(table, "[name=with]").is_displayed()
    table.fill(to="databses\n")
    table.await_text("tr.editing", 'Did you mean "databases"')
    assert table.switch_to.active_element.get_attribute("value") == "databses"

    table.fill(to="data")
    table.await_text("#choices-to", "^databases network · 10.2.0.10.*<img src=x>.* 10.2.0.99$")
    assert table.serious_faults() == []
    keys(table, Keys.DOWN, Keys.ENTER, Keys.ENTER)
    table.await_text("tr[data-name=web]", "10.1.0.0/24 databases")
    assert drafts.view().source == before.replace("24, service", "24, to: databases, service")

    table.press("Add a rule above db")
    table.await_text("tr.editing", "Save")
    table.fill(name="telnet", service="tcp/23\n")
    await_order(table, "no-telnet", "telnet", "db", "web")
    table.await_text("tr[data-name=telnet]", "Shadowed by no-telnet")
    table.press("Edit db")
    table.await_text("tr.editing", "Protection")
    keys(table, "typed", Keys.ESCAPE)
    await_order(table, "no-telnet", "telnet", "db", "web")


def test_rules_move_by_drag_and_by_keyboard(table, drafts):
    drag = ActionChains(table, duration=0).click_and_hold(find(table, "[data-name=web] .handle"))
    drag.move_to_element(find(table, "[data-name=no-telnet] th")).release().perform()
    await_order(table, "web", "no-telnet", "db")
    assert drafts.view().names(Section.RULES, "sites") == ["web", "no-telnet", "db"]

    keys(table, Keys.DOWN, Keys.DOWN, Keys.DOWN)  # the moved rule has the focus; one is too many
    await_order(table, "no-telnet", "db", "web")
    table.await_text("body > [role=status]", "web is at position 3")
    assert drafts.view().source == EXAMPLE

    drafts.move(WEB, "db", to=2)
    keys(table, Keys.HOME)
    table.await_text("[role=alert]", "changed the order around")
    await_order(table, "no-telnet", "web", "db")


def test_two_people_on_one_rule_see_the_conflict(table, drafts):
    table.press("Edit web")
    table.await_text("tr.editing", "Save")
    drafts.change(WEB, drafts.view().item(WEB).stamp, {"service": ["tcp/8443"]})
    table.fill(service="tcp/80\n")
    table.await_text("tr.editing [role=alert]", "It now says: from 10.1.0.0/24 service tcp/8443")
    assert drafts.view().item(WEB).fields["service"] == ["tcp/8443"]
    assert find(table, "[name=service]").get_attribute("value") == "tcp/80"
    table.press("Save")
    table.await_text("tr[data-name=web]", "any tcp/80 Accept")


def test_a_review_says_when_the_draft_changes_under_it(browser, url, stranger, drafts):
    load(drafts, OBJECTS)
    drafts.require_approval(True)
    browser.sign_in(url)
    browser.get(f"{url}changes")
    load(drafts, OBJECTS.replace("0.1", "0.2"))
    eventually(find(browser, "#stale").is_displayed, "the warning")
    browser.press("Approve")
    browser.await_text("[role=alert]", '"bob" changed the policy after you saw it')
    assert drafts.view().status.approver is None


def test_axe_finds_no_serious_fault(browser, url, stranger, services, drafts):
    for text in OBJECTS, OBJECTS.replace("0.1", "0.2"):
        services.apply(reader.parse(text.encode(), "cli"))
    load(drafts, EXAMPLE.replace("tcp/23, action: drop", "tcp, action: drop"))
    assert drafts.review(patience=30).checks
    browser.sign_in(url)
    paths = (
        *("policy", "policy?policy=sites&edit=db", "objects/tests", "objects/networks/databases"),
        *("policy/source", "policy/import", "changes", "deployments", "deployments/1", "history"),
        *("history/1/roll-back", "trace?test=1", "first-tunnel", "history/1"),
        "history/compare?old=1&new=2",
    )
    for number, path in enumerate(paths):
        browser.look(dark=number % 2 == 1, width=390 if number % 3 == 1 else 1280)
        browser.get(url + path)
        assert browser.serious_faults() == [], path
