"""The REST API, as a program uses it."""

import io
import json
import re
import threading

import pytest

from palisade.services import Services
from palisade_console.api import waiting
from palisade_db import DatabaseError
from palisade_lab import eventually

from .conftest import PASSWORD

V1 = "/api/v1"
RULES = f"{V1}/draft/policies/site/rules"
STREAM = {"Accept": "application/x-ndjson"}
POLICY = """\
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24]}
networks:
  lan: [10.1.0.0/25]
policies:
  site:
    gateways: [paris]
    rules:
      - {name: no-telnet, service: tcp/23, action: drop}
      - {name: rest, from: lan, action: accept}
tests:
  - {from: 10.1.0.5, to: 203.0.113.1, service: tcp/23, expect: drop}
"""
CHANGED = POLICY.replace("0/25", "0/26")


@pytest.fixture
def api(caller, silent_gateway):
    return caller()


def seen(client, path=f"{V1}/draft"):
    return {"If-Match": client.get(path).headers["ETag"]}


def draft(client, source):
    assert (
        client.put(f"{V1}/draft/source", json={"source": source}, headers=seen(client)).status_code
        == 204
    )


def refusal(answer):
    assert answer.json["ok"] is False
    (error, *_) = answer.json["errors"]
    assert error["mend"]
    return answer.status_code, error["cause"]


def settled(client, answer):
    """The deployment that a 202 points to, once it no longer runs."""
    assert answer.status_code == 202, answer.text
    eventually(lambda: client.get(answer.location).json["state"] != "running", "its end")
    return client.get(answer.location).json


def names(page):
    return [item["ref"]["name"] for item in page.json["items"]]


def test_no_route_reads_a_body_past_its_limit(app, api, admin, capped):
    unread = io.BytesIO(b"{}")
    body = {"wsgi.input": unread, "CONTENT_LENGTH": str(1 << 40), "HTTP_IF_MATCH": '"1"'}
    statuses = {}
    for route in app.url_map.iter_rules():
        path = re.sub(r"<any\((\w+)[^>]*>|<[^>]*>", lambda found: found[1] or "1", route.rule)
        client, kind = (api, "json") if path.startswith(V1) else (admin, "x-www-form-urlencoded")
        for method in route.methods & {"POST", "PUT", "PATCH"}:
            with capped():
                statuses[method, path] = client.open(
                    path, method=method, content_type=f"application/{kind}", environ_overrides=body
                ).status_code
    assert unread.tell() == 0
    assert max(statuses.values()) < 500
    assert statuses["POST", f"{V1}/apply"] == statuses["POST", "/sign-in"] == 413


def test_failures_are_json_with_a_cause_and_a_mend(api, stranger, monkeypatch):
    assert refusal(stranger.get(f"{V1}/gateways")) == (401, "no active token was given.")
    assert refusal(stranger.get("/api/v2/gateways"))[0] == 404
    assert api.put(f"{V1}/gateways").allow >= {"GET", "POST"}
    assert api.get(f"{V1}/gateways/pariss").json["errors"] == [
        {"cause": 'no gateway is named "pariss".', "mend": 'Did you mean "paris"?'}
    ]
    for answer, status, words in [
        (api.get(f"{V1}/gateways/pariss"), 404, "no gateway"),
        (api.get(f"{V1}/gateways?limit=0"), 400, 'the query "limit"'),
        (api.get(f"{V1}/gateways?limit=1001"), 400, 'the query "limit"'),
        (api.get(f"{V1}/gateways?limt=5"), 400, 'the query "limt"'),
        (api.get(f"{V1}/gateways/paris/rules"), 422, 'gateway "paris"'),
        (api.post(f"{V1}/apply", data="version: 1"), 400, "invalid JSON"),
        (
            api.post(f"{V1}/apply", json={"source": POLICY, "options": {"trail": True}}),
            400,
            "trail",
        ),
        (api.post(f"{V1}/apply", json={"source": POLICY, "options": {"soak": -1}}), 422, "soak"),
        (api.post(f"{V1}/users", json={"name": "x" * 70_000}), 413, "65,536 bytes"),
    ]:
        assert refusal(answer)[0] == status
        assert words in refusal(answer)[1]
    bad = {"source": POLICY.replace("from: lan", "from: lann"), "name": "site.yaml"}
    (problem,) = api.post(f"{V1}/plan", json=bad).json["errors"]
    assert (problem["file"], problem["line"]) == ("site.yaml", 11)
    assert api.get(f"{V1}/revisions").json["total"] == 0

    for error, status in (DatabaseError("hunter2"), 503), (RuntimeError("hunter2"), 500):
        monkeypatch.setattr(Services, "revisions", lambda _, error=error: throw(error))
        answer = api.get(f"{V1}/revisions")
        assert refusal(answer)[0] == status
        assert "hunter2" not in answer.text


def throw(error):
    raise error


def test_secrets_are_not_echoed_and_deeds_are_audited_under_the_tokens_user(api):
    for body in {"value": ["hunter2"]}, {"value": {"base64": "hunter2!"}}, {"valu": "hunter2"}:
        answer = api.put(f"{V1}/secrets/partner", json=body)
        assert answer.status_code == 400
        assert "hunter2" not in answer.text
    assert api.put(f"{V1}/secrets/partner", data='\ufeff{"value": "hunter2"}').status_code == 204
    assert api.get(f"{V1}/secrets").json["items"] == [{"name": "partner"}]
    (entry,) = api.get(f"{V1}/audit?search=partner").json["items"]
    assert (entry["actor"], entry["action"]) == ("admin (token ci)", "secret set")


def test_lists_come_a_page_at_a_time(api):
    rules = "".join(
        f"      - {{name: r{n}, service: tcp/{n}, action: drop}}\n" for n in range(1, 4)
    )
    draft(api, POLICY.replace("    rules:\n", f"    rules:\n{rules}"))
    pages = [api.get(f"{RULES}?limit=2&offset={offset}") for offset in (0, 2, 4, 6)]
    assert list(map(names, pages)) == [["r1", "r2"], ["r3", "no-telnet"], ["rest"], []]
    assert [page.json["next_offset"] for page in pages] == [2, 4, None, None]
    assert {page.json["total"] for page in pages} == {5}
    assert names(api.get(f"{RULES}?search=10.1.0.7")) == ["rest"]


def test_items_are_edited_one_by_one_and_never_over_anothers_edit(api, caller):
    grace, web = caller("grace", "editor"), f"{RULES}/web"
    draft(api, POLICY)
    whole = seen(api)
    fields = {"service": "tcp/80", "action": "accept", "log": True}
    added = api.post(RULES, json={"name": "web", "fields": fields, "before": "rest"})
    assert (added.status_code, added.json["position"]) == (201, 2)
    stamp = {"If-Match": added.headers["ETag"]}

    assert refusal(api.patch(web, json={}))[0] == 428
    assert grace.patch(web, json={"fields": {"log": None}}, headers=stamp).status_code == 200
    assert refusal(api.patch(web, json={"fields": {"action": "drop"}}, headers=stamp))[0] == 412
    assert refusal(api.delete(web, headers=stamp))[0] == 412
    assert refusal(api.put(f"{V1}/draft/source", json={"source": POLICY}, headers=whole))[0] == 412
    assert api.get(web).json["fields"] == {"service": "tcp/80", "action": "accept"}

    move = {"follows": "no-telnet", "position": 3}
    assert grace.post(f"{web}/move", json=move).status_code == 204
    assert refusal(api.post(f"{web}/move", json=move))[0] == 409
    lan = f"{V1}/draft/networks/lan"
    assert api.get(f"{lan}/used-by").json["items"][0]["name"] == "rest"
    misspelt = api.patch(lan, json={"fields": {"member": []}}, headers=seen(api, lan))
    assert refusal(misspelt) == (422, 'a network has no field "member".')
    assert api.patch(lan, json={"name": "office"}, headers=seen(api, lan)).status_code == 200
    assert api.delete(web, headers=seen(api, web)).status_code == 204
    assert refusal(api.delete(web, headers=stamp))[0] == 404
    assert api.get(f"{V1}/draft/source").json["source"] == POLICY.replace("lan", "office")
    assert api.get(f"{V1}/draft").json["authors"] == ["grace", "admin"]


def test_draft_is_imported_reviewed_traced_deployed_and_rolled_back(api):
    dump = "*filter\n:FORWARD DROP [0:0]\n-A FORWARD -p tcp --dport 80 -j ACCEPT\nCOMMIT\n"
    body = {"format": "iptables", "files": [{"content": dump}], "gateway": "paris"}
    assert "tcp/80" in api.post(f"{V1}/translate", json=body).json["text"]
    assert api.post(f"{V1}/draft/import", json={"source": POLICY}).status_code == 204
    assert api.get(f"{V1}/draft/checks").json["outcomes"][0]["passed"]
    assert api.get(f"{V1}/draft/tests/1/trace").json["action"] == "drop"
    packet = "source=10.1.0.100&destination=203.0.113.1&service=tcp/80"
    assert api.get(f"{V1}/draft/trace?{packet}").json["action"] == "accept"
    first = settled(api, api.post(f"{V1}/draft/deploy", headers=seen(api, f"{V1}/draft/review")))
    assert (first["revision"], first["gateways"][0]["phase"]) == (1, "offline")

    stale = api.post(f"{V1}/deployments", json={"source": CHANGED, "based_on": 0})
    assert refusal(stale)[0] == 409
    settled(api, api.post(f"{V1}/deployments", json={"source": CHANGED, "based_on": 1}))
    assert api.get(f"{V1}/trace?{packet}").json["action"] == "drop"
    effects = api.get(f"{V1}/revisions/1/compare/2").json["effects"]
    assert [each["kind"] for each in effects["verdicts"]["changes"]] == ["newly dropped"]

    settled(api, api.post(f"{V1}/revisions/1/rollback", json={"based_on": 2}))
    assert api.get(f"{V1}/trace?{packet}").json["action"] == "accept"
    page = api.get(f"{V1}/deployments?offset=1&limit=1").json
    assert (page["total"], page["items"][0]["revision"]) == (3, 2)


def test_approval_by_a_second_person_cannot_be_avoided(api, caller):
    grace, alan = caller("grace", "editor"), caller("alan", "editor")
    for source in CHANGED, POLICY:
        assert grace.post(f"{V1}/apply", json={"source": source}).status_code == 200
    assert api.put(f"{V1}/settings/approval", json={"enabled": True}).json["approval"]
    draft(grace, CHANGED)
    approved_by_a_second_token = caller("grace").post(f"{V1}/draft/approve", headers=seen(grace))
    for answer in (
        approved_by_a_second_token,
        grace.post(f"{V1}/apply", json={"source": CHANGED}),
        grace.post(f"{V1}/deployments", json={"source": CHANGED}),
        grace.post(f"{V1}/revisions/1/rollback", json={"based_on": 2}),
        grace.post(f"{V1}/draft/deploy", headers=seen(grace)),
    ):
        assert refusal(answer)[0] == 422
        assert "approv" in refusal(answer)[1]
    assert grace.put(f"{V1}/settings/approval", json={"enabled": False}).status_code == 403
    as_alan = {"name": "ci", "scopes": ["deploy"], "owner": "alan"}
    assert "cannot make one for" in refusal(api.post(f"{V1}/tokens", json=as_alan))[1]
    assert grace.post(f"{V1}/apply", json={"source": POLICY}).json["revision"] == 2

    assert alan.post(f"{V1}/draft/approve", headers=seen(alan)).status_code == 204
    draft(grace, f"{CHANGED}# and more\n")
    assert refusal(grace.post(f"{V1}/draft/deploy", headers=seen(grace)))[0] == 422
    assert api.get(f"{V1}/revisions").json["total"] == 2
    alan.post(f"{V1}/draft/approve", headers=seen(alan))
    assert settled(grace, grace.post(f"{V1}/draft/deploy", headers=seen(grace)))["revision"] == 3


def test_token_makes_no_wider_token(caller, app):
    api = caller(scopes=["access", "read"])
    wider = api.post(f"{V1}/tokens", json={"name": "more", "scopes": ["keys"]})
    assert "lacks keys" in refusal(wider)[1]
    new = api.post(f"{V1}/tokens", json={"name": "less", "scopes": ["read"]}).json
    bearer = {"Authorization": f"Bearer {new['secret']}"}
    assert app.test_client().get(f"{V1}/me", headers=bearer).json["scopes"] == ["read"]
    assert new["secret"] not in api.get(f"{V1}/tokens").text
    api.delete(f"{V1}/tokens/{new['token']['id']}")
    assert app.test_client().get(f"{V1}/me", headers=bearer).status_code == 401

    api.post(f"{V1}/users", json={"name": "a/b", "role": "viewer", "password": PASSWORD})
    assert api.get(f"{V1}/users/a%252Fb").json["name"] == "a/b"


def test_readings_come_from_the_monitor(caller, fleet):
    api = caller()
    fleet.join([("oslo", "paris"), ("oslo", "rome")], {("oslo", "rome"): "down"})
    eventually(lambda: api.get(f"{V1}/tunnels").json["total"] == 2, "the tunnels")
    (down,) = api.get(f"{V1}/tunnels?troubled=true").json["items"]
    assert (down["near"]["gateway"], down["far"]["gateway"]) == ("oslo", "rome")
    tunnel = api.get(f"{V1}/gateways/paris/tunnels/to-oslo").json
    assert (tunnel["state"], tunnel["near"]["status"]["sas"][0]["spi"]) == ("up", 0xC0FFEE)
    assert {each["state"] for each in api.get(f"{V1}/gateways").json["items"]} == {"in sync"}
    assert api.get(f"{V1}/gateways?troubled=true").json["total"] == 0


def test_stream_tells_of_waiting_and_the_work_outlives_its_client(api, services, monkeypatch):
    monkeypatch.setattr(waiting, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(waiting, "_slots", threading.BoundedSemaphore(1))
    with services.exclusive():
        answer = api.delete(f"{V1}/gateways/paris", headers=STREAM)
        lines = answer.iter_encoded()
        assert json.loads(next(filter(bytes.strip, lines))) == {"event": "waiting"}
        assert next(lines) == b"\n"
        assert refusal(api.get(f"{V1}/status"))[0] == 429
        assert api.get(f"{V1}/gateways").json["total"] == 1
        answer.close()
    eventually(lambda: api.get(f"{V1}/status").json == {"gateways": []}, "the removal")
    last = json.loads(api.delete(f"{V1}/gateways/paris", headers=STREAM).text)
    assert (last["event"], last["status"]) == ("failure", 404)
