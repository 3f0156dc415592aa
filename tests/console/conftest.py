"""A console on a real store, whose gateways say what a test tells them to."""

import re
import threading
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from argon2 import PasswordHasher, profiles
from flask.testing import FlaskClient

from palisade.services import reports
from palisade_console import accounts, create_app, monitor
from palisade_db import Database

NAME, PASSWORD = "admin", "correct horse battery"


class Fleet:
    """Stands in for the services. The browser test uses the real ones."""

    def __init__(self, database):
        self.database = database
        self.by_name = {}
        self.asked = []
        self.error = None
        self.hanging = set()
        self.hang_reached, self.hang_over = threading.Event(), threading.Event()

    def put(self, name, text="web", state=reports.State.IN_SYNC, rule_count=1, revision=7):
        """A gateway with `text` in every field that a person or an agent can fill."""
        info = reports.GatewayInfo(name, text, text, "80001f88", revision, datetime.now(UTC))
        rules = tuple(
            reports.RuleStatus(
                text, f"{text}-{n}", text, text, text, "protect", text, True, 1234, 5_600_000
            )
            for n in range(1, rule_count + 1)
        )
        sa = reports.SaStatus("inbound", 0xC0FFEE, text, text, "esp", "tunnel", text, 3, 900, 75)
        tunnel = reports.TunnelStatus(text, text, text, text, "negotiated", "up", text, (sa,))
        agent = reports.AgentStatus(
            text, text, True, True, True, "", 42, rules, (tunnel,), (f"exempt {text}",)
        )
        answers = state is not reports.State.UNREACHABLE
        self.by_name[name] = reports.GatewayStatus(info, state, text, agent if answers else None)

    def gateways(self):
        if self.error:
            raise self.error
        return [status.gateway for status in list(self.by_name.values())]

    def statuses(self, names, *, rules):
        self.asked.append((names, rules))
        if self.hanging.intersection(names):
            self.hang_reached.set()
            self.hang_over.wait()
        found = [self.by_name[name] for name in names]
        return [
            each if rules or not each.agent else replace(each, agent=replace(each.agent, rules=()))
            for each in found
        ]


class Visitor(FlaskClient):
    def csrf_token(self):
        page = self.get("/sign-in", follow_redirects=True).text
        return re.search(r'name="csrf_token" value="(.*?)"', page)[1]

    def submit(self, path, **fields):
        return self.post(path, data=fields | {"csrf_token": self.csrf_token()})

    def sign_in(self, path="/sign-in", name=NAME, password=PASSWORD):
        return self.submit(path, name=name, password=password)

    @property
    def signed_in(self):
        return self.get("/gateways").status_code == 200


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet(Database(tmp_path / "palisade.db"))
    yield fleet
    fleet.hang_over.set()
    fleet.database.close()


@pytest.fixture
def app(fleet, monkeypatch):
    cheap = PasswordHasher.from_parameters(profiles.CHEAPEST)
    monkeypatch.setattr(accounts, "PasswordHasher", lambda: cheap)
    monkeypatch.setattr(monitor, "PAUSE_SECONDS", 0.01)
    app = create_app(fleet)
    app.test_client_class = Visitor
    with app.extensions["palisade"].monitor:
        yield app


@pytest.fixture
def token(app):
    return app.extensions["palisade"].accounts.setup_token()


@pytest.fixture
def stranger(app, token):
    """Not signed in, at a console that has its administrator."""
    app.extensions["palisade"].accounts.create_first(token, NAME, PASSWORD)
    return app.test_client()


@pytest.fixture
def admin(app, stranger):
    visitor = app.test_client()
    visitor.sign_in()
    return visitor
