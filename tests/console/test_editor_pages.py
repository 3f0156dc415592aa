"""The editor's pages, as forms and answers. What needs script is in test_editor_browser.py."""

import html
import io
import json
import re
from urllib.parse import urlencode

import pytest
from flask import url_for
from tests.editing.test_items import EVERYTHING

from palisade.editing.outline import Ref, Section
from palisade.errors import InvalidError
from palisade.policy import reader
from palisade.services import Login, revisions
from palisade.services.access import Role
from palisade.services.reports import State
from palisade_console.views.editor import forms
from palisade_console.views.editor.links import item_url
from palisade_lab.base import CHECKOUT

from .scenes import MARKUP

EXAMPLE = (CHECKOUT / "examples/two-sites.yaml").read_text()
OBJECTS = "version: 1\nnetworks:\n  a: [10.0.0.1]\n"
WEB = "/policy?policy=sites&edit=web"


def load(drafts, text):
    drafts.replace(drafts.view().status.version, text.encode())


def as_opened(drafts, ref):
    """What a browser would send from an item's form, were nothing typed."""
    item = drafts.view().item(ref)
    return {
        **forms.Form.of(ref.section, ref.policy, item).texts,
        "name": ref.name,
        "stamp": item.stamp,
    }


def hidden(page, name):
    return re.search(f'name="{name}" value="(.*?)"', page.text)[1]


def words(answer):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def every_item(drafts):
    view = drafts.view()
    lists = view.state.text.outline.lists()
    return [item.ref for where in lists for item in view.items(*where).items]


def form_url(app, ref):
    with app.test_request_context():
        if ref.section is Section.RULES:
            return url_for("policy.index", policy=ref.policy, edit=ref.name)
        return item_url(ref)


ODD = """\
version: 1
gateways:
  a: {address: 192.0.2.1, networks: 10.1.0.0/24, supports: {esp: [aes256gcm16], auth: PSK}}
networks:
  "x, y": [[10.3.0.1], 10.3.0.2]
filters:
  f: {service: tcp/1}
  g: f
policies:
  p:
    gateways: a
    rules:
      - {name: r, from: ["x, y"], to: any, not: f, any_of: [f, {dscp: ef}], action: Drop, log: no}
      - {name: s, bytes: {at: 9, is: 6}, action: accept, log: yes}
"""


@pytest.mark.parametrize("text", [EVERYTHING, ODD], ids=["everything", "odd"])
def test_saving_a_form_untouched_changes_not_a_byte(app, admin, drafts, text):
    load(drafts, text)
    for ref in every_item(drafts):
        assert admin.submit(form_url(app, ref), **as_opened(drafts, ref)).status_code == 303, ref
        assert drafts.view().source == text, ref


def test_keys_that_the_form_does_not_know_are_shown_and_kept(app, admin, drafts):
    load(drafts, ODD)
    ref = Ref(Section.RULES, "r", "p")
    assert "Kept as written in the source : not f any of f , dscp ef" in admin.words(
        form_url(app, ref)
    )
    admin.submit(form_url(app, ref), **as_opened(drafts, ref) | {"to": '"x, y", 10.4.0.0/16'})
    assert drafts.view().source == ODD.replace("to: any", 'to: ["x, y", 10.4.0.0/16]')


def test_a_refused_form_gives_cause_and_mend_and_keeps_what_was_typed(admin, drafts):
    load(drafts, EXAMPLE)
    typed = as_opened(drafts, Ref(Section.RULES, "web", "sites")) | {"to": "databses", "dscp": "ef"}
    answer = admin.submit(WEB, **typed)
    assert answer.status_code == 422
    assert 'To: no network or gateway is named "databses". Did you mean "databases"?' in words(
        answer
    )
    assert re.search(r'value="databses"[^>]*aria-invalid="true"', answer.text)
    assert 'value="ef"' in answer.text

    drafts.remove(Ref(Section.RULES, "web", "sites"), typed["stamp"])
    answer = admin.submit(WEB, **typed)
    assert (answer.status_code, 'value="databses"' in answer.text) == (409, True)
    assert "Saving adds it anew" in words(answer)


def test_an_object_shows_its_users_and_they_follow_a_new_name(admin, drafts):
    load(drafts, EXAMPLE)
    path, form = (
        "/objects/networks/databases",
        as_opened(drafts, Ref(Section.NETWORKS, "databases")),
    )
    assert "Used by If you rename it, these follow. Rule db of sites" in admin.words(path)
    assert 'is used by rule "db"' in words(admin.submit(f"{path}/remove", stamp=form["stamp"]))
    admin.submit(path, **form | {"name": "stores"})
    assert admin.get("/policy/export").text == EXAMPLE.replace("  databases:", "  stores:").replace(
        "to: databases", "to: stores"
    )
    assert admin.get(path).status_code == 404


def test_an_empty_policy_claims_to_drop_everything_only_if_it_is_alone(admin, drafts):
    text = "version: 1\ngateways: {paris: {}}\npolicies:\n  p: {gateways: paris, rules: []}\n"
    load(drafts, text)
    assert "would drop everything" in admin.words("/policy")
    load(drafts, text + "  q: {gateways: paris, rules: [{name: all, action: accept}]}\n")
    assert "would drop all that no other policy" in admin.words("/policy")


def test_the_sidebar_stays_where_an_item_is_added_from(admin):
    for section, label in ("policies", "Rules"), ("tests", "Rules"), ("networks", "Objects"):
        page = admin.get(f"/objects/new/{section}").text
        assert re.search(r'aria-current="page">.*?</svg>(\w+)', page, re.S)[1] == label


def test_the_source_is_refused_with_its_lines_or_with_what_it_would_undo(admin, drafts):
    load(drafts, OBJECTS)
    version = hidden(admin.get("/policy/source"), "version")
    answer = admin.submit("/policy/source", version=version, text=OBJECTS + "netwrks: {}\r\n")
    assert 'Line 4 Unknown key "netwrks". Did you mean "networks"?' in words(answer)
    drafts.add(Ref(Section.NETWORKS, "b"), {"members": ["10.0.0.2"]})
    mine = OBJECTS + "# Mine.\n"
    answer = admin.submit("/policy/source", version=hidden(answer, "version"), text=mine)
    assert answer.status_code == 409
    assert re.search(r"<del>.*b: \[10.0.0.2\]</del>", answer.text)
    admin.submit("/policy/source", version=hidden(answer, "version"), text=mine)
    assert drafts.view().source == mine


def test_import_and_export(admin, drafts):
    def upload(text, **fields):
        file = io.BytesIO(text.encode()), "upload"
        version = drafts.view().status.version
        return admin.submit("/policy/import", file=file, version=version, **fields)

    upload(EXAMPLE, format="palisade", mode="replace")
    assert admin.get("/policy/export").text == EXAMPLE

    saved = "*filter\n:INPUT DROP [0:0]\n-A INPUT -m limit --limit 1/s -j ACCEPT\nCOMMIT\n"
    answer = upload(saved, format="iptables", gateway="rome")
    assert re.search(r"otherwise than your file does.* Line 3", words(answer))
    assert "Line 1" in words(upload("nonsense", format="iptables"))

    answer = upload("name;address;networks\nrome;192.0.2.3;10.3.0.0/24\n", format="csv")
    assert drafts.view().source == EXAMPLE
    text = html.unescape(re.search(r'name="text".*?>(.*?)</textarea>', answer.text, re.S)[1])
    admin.submit("/policy/import", format="palisade", mode="add", text=text)
    rome = "  rome: {address: 192.0.2.3, networks: [10.3.0.0/24]}\n"
    assert drafts.view().source == EXAMPLE.replace("networks:\n", f"{rome}networks:\n")


def test_a_long_policy_comes_in_pages_and_a_link_finds_its_rule(admin, drafts):
    rules = "".join(
        f"      - {{name: r{n}, service: udp/{n}, action: accept}}\n" for n in range(1, 251)
    )
    load(drafts, EXAMPLE.replace("      - {name: no-telnet", rules + "      - {name: no-telnet"))

    def shown(query):
        return re.findall(r'data-position="(\d+)"', admin.get(f"/policy?{query}").text)

    assert (shown("")[-1], shown("rule=r150")[0], shown("page=99")[-1]) == ("100", "101", "253")
    assert shown("q=udp/25") == ["25", "250"]
    form = as_opened(drafts, Ref(Section.RULES, "web", "sites"))
    admin.submit(WEB, **form, position=2, was_position=253, follows="db")
    assert drafts.view().names(Section.RULES, "sites")[:3] == ["r1", "web", "r2"]


def test_review_shows_what_would_travel_in_clear_and_blocks_on_a_test(admin, drafts, services):
    with services.database.transaction() as session:
        revisions.store(session, EXAMPLE, "cli", "", None)
    load(drafts, EXAMPLE.replace("action: protect, with: strong", "action: accept"))
    for pattern in (
        "db Rule of sites Changed action protect with strong action accept",
        "would travel in clear",
        r"tcp/5432 No longer encrypted oslo , paris Protect .* Accept by rule db",
        "Removed oslo ↔ paris with strong",
        "1 of 4 tests failed",
    ):
        admin.await_words("/changes", pattern)
    answer = admin.submit("/changes", version=drafts.view().status.version, message="Why not")
    assert (answer.status_code, 'value="Why not"' in answer.text) == (422, True)
    assert len(services.revisions()) == 1


def test_approval_catching_up_history_and_rollback(admin, visitor, drafts, services):
    def press(client, page, path, **fields):
        seen = client.get(page)
        shown = {name: hidden(seen, name) for name in ("version", "latest")}
        answer = client.submit(path, **shown, **fields)
        return words(client.get(answer.location) if answer.location else answer)

    services.apply(reader.parse(OBJECTS.encode(), "cli"))
    carol = visitor("editor", "carol")
    admin.submit("/changes/approval", required="yes")
    admin.submit("/objects/new/services", name="web", members="tcp/80\r\ntcp/443")
    services.apply(reader.parse(OBJECTS.replace("0.1", "0.9").encode(), "cli"))
    assert "Revision 2 was made after this draft was begun" in press(admin, "/changes", "/changes")
    assert "now builds on revision 2" in press(admin, "/changes", "/changes/catch-up")
    assert "has not been approved" in press(admin, "/changes", "/changes")
    assert "cannot approve" in press(admin, "/changes", "/changes/approve")
    assert "Approved by carol" in press(carol, "/changes", "/changes/approve")
    assert "whole numbers" in press(admin, "/changes", "/changes", soak="soon")
    assert "Deployment of revision 3 Add web" in press(
        admin, "/changes", "/changes", message="Add web"
    )

    assert "Revision 3 Latest Add web admin" in admin.words("/history")
    admin.await_words(
        "/history/compare?old=3&new=1", "a Network Changed 10.0.0.9 10.0.0.1 web Service Removed"
    )
    back = "/history/1/roll-back"
    assert "so does a rollback" in press(admin, back, back)
    assert "what revision 1 was" in press(admin, back, "/history/1/restore")
    assert drafts.view().source == OBJECTS


def test_a_trial_goes_on_until_someone_ends_it(admin, drafts, services, site):
    def deployed(path, **fields):
        version = drafts.view().status.version
        admin.await_words(admin.submit(path, version=version, **fields).location, "paris Done")
        with services.exclusive():
            return site.verdict("10.1.0.5", "203.0.113.1", "tcp/23")

    paris = site["paris"]
    services.add_gateway(
        "paris",
        paris.endpoint,
        Login(paris.user, paris.auth_pass.encode(), paris.priv_pass.encode()),
    )
    text = "version: 1\ngateways: {paris: {}}\npolicies: {p: {gateways: paris, rules: [%s]}}\n"
    for rules in "", "{name: web, service: tcp/80, action: accept}":
        load(drafts, text % rules)
        assert deployed("/changes", trial="yes", canaries="paris") == "clear"
    assert deployed("/history/1/roll-back", latest=2) == "clear"
    assert re.search(r'name="trial" value="yes"\s+checked', admin.get("/changes").text)
    assert deployed("/changes") == "dropped"


def test_the_tracer_gives_each_hop_or_says_what_is_wrong(admin, drafts):
    load(drafts, EXAMPLE)

    def traced(service, **more):
        query = urlencode(
            {"source": "10.1.0.5", "destination": "10.2.0.10", "service": service} | more
        )
        return admin.words(f"/trace?{query}")

    assert re.search(
        "in clear Gateway paris Protect rule db strong .* Gateway oslo Protect .* To 10.2.0.10",
        traced("postgres"),
    )
    assert "Gateway paris Drop rule no-telnet dropped To" in traced("tcp/23")
    assert "is not an IP address" in traced("tcp/23", source="10.1.0")
    assert "Gateway paris Drop rule no-telnet" in admin.words("/trace?test=3")
    load(drafts, EXAMPLE.replace("tcp/23, action", "tcp/23, source_port: 7, action"))
    assert "Drop rule no-telnet" not in traced("tcp/23")
    assert "Drop rule no-telnet" in traced("tcp/23", source_port="7")
    load(drafts, EXAMPLE.replace("tcp/23, expect", "tcp/23, source_port: 7, expect"))
    assert re.search(r'name="source_port"[^>]*value="7"', admin.get("/trace?test=3").text)


def test_markup_in_any_name_stays_text(app, admin, drafts, services):
    marked = re.sub(r"\bx-\w+", lambda name: json.dumps(f"{name[0]}?#%{MARKUP}"), EVERYTHING)
    marked = marked.replace("x-all", "/../all")
    marked = marked.replace("action: accept}\n", f"action: accept}}  # {MARKUP}\n")
    services.acting_as(MARKUP).apply(reader.parse(OBJECTS.encode(), "cli"), message=MARKUP)
    load(services.acting_as(MARKUP).drafts, marked)
    assert drafts.review(patience=30).checks
    paths = [form_url(app, ref) for ref in every_item(drafts)]
    paths += [f"/objects/{section}" for section in Section if section is not Section.RULES]
    paths += ["/policy", "/policy/source", "/changes", "/trace?test=1", "/history", "/history/1"]
    paths += ["/deployments", "/deployments/1", f"/policy?{urlencode({'q': MARKUP})}"]
    for path in paths:
        page = admin.get(path)
        assert page.status_code == 200, path
        assert "&lt;img src=x&gt;" in page.text, path
        assert "<img src=x>" not in page.text, path
        assert "`<i>" not in page.text, path


def test_a_viewer_sees_the_policy_and_no_way_to_change_it(visitor, drafts):
    load(drafts, EXAMPLE)
    viewer = visitor("viewer")
    assert "no-telnet Added any any tcp/23 Drop" in viewer.words(WEB)
    for path in WEB, "/policy/source", "/objects/networks/databases", "/changes":
        main = viewer.get(path).text.partition("<main")[2]
        assert not re.search(r"<button|data-swaps", main), path


def test_the_tracer_shows_the_live_sas_of_what_is_deployed(admin, drafts, services, fleet):
    with services.database.transaction() as session:
        revisions.store(session, EXAMPLE, "cli", "", None)
    fleet.join([("paris", "oslo")])
    fleet.put("paris", state=State.UNREACHABLE)
    path = "/trace?source=10.1.0.5&destination=10.2.0.10&service=postgres"
    admin.await_words(path, 'Up SPI 00c0ffee .* "paris" may do otherwise')
    load(drafts, f"{EXAMPLE}# An edit.\n")
    assert "SPI" not in admin.words(path)
    assert "SPI" in admin.words(f"{path}&through=deployed")


def test_a_refused_import_neither_shows_an_upload_nor_overlooks_an_edit(admin, drafts):
    file = io.BytesIO(b"secrets {\n ike {\n  secret = open-sesame\n"), "swanctl.conf"
    answer = admin.submit("/policy/import", format="swanctl", file=file)
    assert (answer.status_code, "open-sesame" in answer.text) == (422, False)

    def replace(seen, text):
        form = {"format": "palisade", "mode": "replace", "version": hidden(seen, "version")}
        return admin.submit("/policy/import", text=text, **form)

    opened = admin.get("/policy/import")
    load(drafts, OBJECTS)
    mistyped = replace(opened, "verison: 1")
    assert "verison: 1" in mistyped.text
    warned = replace(mistyped, EXAMPLE)
    assert drafts.view().source == OBJECTS
    replace(warned, EXAMPLE)
    assert drafts.view().source == EXAMPLE


def test_no_name_lets_a_token_pass_for_a_second_person(admin, services):
    for name in "ada (token", "admin (token ci)":
        answer = admin.submit("/users", name=name, role="editor", password="p" * 12)
        assert "would pass for a token" in words(answer)
        with pytest.raises(InvalidError, match="would pass for a token"):
            services.access.users.admit("https://id.example", "u1", name, Role.EDITOR)
