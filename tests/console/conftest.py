"""A console on a real store, visitors with each role, and a browser."""

import html
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import axe_selenium_python
import pytest
from argon2 import PasswordHasher, profiles
from flask.testing import FlaskClient
from jinja2 import FileSystemBytecodeCache
from selenium import webdriver
from selenium.webdriver.common.by import By
from werkzeug.routing import Rule
from werkzeug.serving import make_server

from palisade.services import Services
from palisade.services.access import Role, Scope, users
from palisade.services.monitoring import monitor
from palisade.snmp.session import Session
from palisade.snmp.usm import Credentials
from palisade_console import create_app
from palisade_lab import LabError, eventually
from palisade_lab.base import program

from .scenes import Fleet

NAME, PASSWORD = "admin", "correct horse battery"
PALISADE = Path(sys.executable).with_name("palisade")
AXE = Path(axe_selenium_python.__file__).with_name("node_modules") / "axe-core/axe.min.js"
# This axe reads only rgb(), and the browser gives the result of color-mix() in another form.
MIXED_COLOURS_AS_RGB = r"""{
    const read = CSSStyleDeclaration.prototype.getPropertyValue;
    CSSStyleDeclaration.prototype.getPropertyValue = function (name) {
      return read.call(this, name).replace(/color\(srgb ([\d. ]+)\)/, (_, parts) =>
        `rgb(${parts.split(" ").map((part) => Math.round(255 * part)).join(", ")})`);
    };
}"""


class Visitor(FlaskClient):
    def csrf_token(self):
        page = self.get("/sign-in", follow_redirects=True).text
        return re.search(r'name="csrf_token" value="(.*?)"', page)[1]

    def submit(self, path, /, **fields):
        return self.post(path, data=fields | {"csrf_token": self.csrf_token()})

    def sign_in(self, path="/sign-in", name=NAME, password=PASSWORD):
        return self.submit(path, name=name, password=password)

    def words(self, path):
        """The text of a page's main part."""
        main = self.get(path, follow_redirects=True).text.partition("<main")[2].partition(">")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())

    def await_words(self, path, pattern):
        def attempt():
            return re.search(pattern, self.words(path))

        try:
            return eventually(attempt, repr(pattern), timeout=30)
        except LabError as error:
            pytest.fail(f"{error} at {path}, which says: {self.words(path)}")

    @property
    def signed_in(self):
        return self.get("/gateways").status_code == 200


class Browser(webdriver.Chrome):
    def await_text(self, selector, pattern, timeout=60):
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"

        def attempt():
            return re.search(pattern, " ".join(self.execute_script(script, selector).split()))

        return eventually(attempt, f"{pattern!r} in {selector}", timeout=timeout)

    def fill(self, within="main", /, **fields):
        """A value that ends in a newline sends the form."""
        for name, value in fields.items():
            field = self.find_element(By.CSS_SELECTOR, f"{within} [name={name}]")
            field.clear()
            field.send_keys(value)

    def press(self, label):
        """Clicks the visible button or link with that text, even as a live part is replaced."""
        script = """
            const scope = document.querySelector("dialog[open]") ?? document;
            const found = [...scope.querySelectorAll("button, a, summary")].find((each) =>
              each.checkVisibility() && (each.ariaLabel ?? each.innerText).trim() === arguments[0]);
            found?.click();
            return found !== undefined;"""
        eventually(lambda: self.execute_script(script, label), f"something labelled {label!r}")

    def sign_in(self, url, name=NAME):
        self.get(f"{url}sign-in")
        self.fill(name=name, password=f"{PASSWORD}\n")
        self.await_text("#main", "^(?!Sign in)\\S")

    def look(self, dark=False, width=1280, height=900, media="screen"):
        features = [{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": features})
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def serious_faults(self):
        """What axe finds on the page."""
        self.execute_script(MIXED_COLOURS_AS_RGB + AXE.read_text())
        found = self.execute_async_script(
            "axe.run({resultTypes: ['violations']}).then((all) => arguments[0](all.violations))"
        )
        return [
            (fault["id"], node["html"])
            for fault in found
            if fault["impact"] in ("serious", "critical")
            for node in fault["nodes"]
        ]

    def complaints(self):
        """Errors of scripts, and what the content security policy blocked, since the last call."""
        return [entry for entry in self.get_log("browser") if entry["source"] != "network"]


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty-store")
    Services.open({"PALISADE_DATA_DIR": str(folder)}).close()
    return folder


@pytest.fixture
def services(empty_store, tmp_path, monkeypatch):
    monkeypatch.setattr(users, "HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST))
    for name in "palisade.db", "store.key":
        (tmp_path / name).write_bytes((empty_store / name).read_bytes())
        (tmp_path / name).chmod(0o600)
    with closing(Services.open({"PALISADE_DATA_DIR": str(tmp_path)})) as services:
        yield services


@pytest.fixture
def drafts(services):
    """The draft, as someone other than the visitor edits it."""
    yield services.acting_as("bob").drafts
    with services.exclusive():  # a deployment may still be closing
        pass


@pytest.fixture
def fleet(services, monkeypatch):
    fleet = Fleet()
    monkeypatch.setattr(services, "gateways", fleet.gateways)
    monkeypatch.setattr(services, "statuses", fleet.statuses)
    yield fleet
    fleet.hang_over.set()


@pytest.fixture
def settings():
    """The server's environment."""
    return {}


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    return FileSystemBytecodeCache(str(tmp_path_factory.mktemp("templates")))


@pytest.fixture(scope="session")
def compiled_routes():
    """Werkzeug compiles two functions for each route, which is most of the cost of an app."""
    known, compile_builder = {}, Rule._compile_builder

    def remembered(rule, append_unknown):
        key = rule.rule, repr(rule.defaults), append_unknown
        if key not in known:
            known[key] = compile_builder(rule, append_unknown)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rule, "_compile_builder", remembered)
        yield


@pytest.fixture
def app(services, settings, compiled_templates, compiled_routes, monkeypatch, request):
    if {"fleet", "build", "silent_gateway"}.intersection(request.fixturenames):  # it has gateways
        monkeypatch.setattr(monitor, "PAUSE_SECONDS", 0.05)
    app = create_app(services, settings)
    app.jinja_env.bytecode_cache = compiled_templates
    app.test_client_class = Visitor
    with services.monitor:
        yield app


@pytest.fixture
def token(app):
    return app.extensions["palisade"].setup_token


@pytest.fixture
def stranger(app, services):
    """Not signed in, at a console that has its administrator."""
    services.access.users.add(NAME, Role.ADMINISTRATOR, PASSWORD)
    return app.test_client()


@pytest.fixture
def admin(app, stranger):
    visitor = app.test_client()
    visitor.sign_in()
    return visitor


@pytest.fixture
def visitor(app, services, stranger):
    """Makes a user with a role, and signs them in. The name is the role's unless one is given."""

    def visitor(role, name=None):
        services.access.users.add(name or role, Role(role), PASSWORD)
        client = app.test_client()
        client.sign_in(name=name or role)
        return client

    return visitor


@pytest.fixture
def caller(app, services, stranger):
    """Makes a client of the API, with a token of that user's. By default it has all they may."""

    def caller(name=NAME, role=None, scopes=None):
        users = services.access.users
        user = users.add(name, Role(role), PASSWORD) if role else users.get(name)
        scopes = scopes or [scope for scope in Scope if user.role.covers(scope.role)]
        secret = services.access.tokens.create(name, "ci", scopes).secret
        client = app.test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {secret}"
        return client

    return caller


@pytest.fixture
def silent_gateway(services, monkeypatch):
    """Enrols "paris" at a port of loopback that never answers. Gives that address."""
    call = Session._call
    monkeypatch.setattr(Session, "_call", lambda self, what, pdu, _: call(self, what, pdu, [0.001]))
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        keys = Credentials(b"engine", "palisade", "sha256", "aes128", bytes(32), bytes(16))
        services.store.add_gateway("paris", *silent.getsockname(), keys)
        yield f"127.0.0.1:{silent.getsockname()[1]}"


@pytest.fixture
def url(app):
    """Where a browser finds `app`."""
    listener = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{listener.port}/"
    listener.shutdown()


@pytest.fixture
def tls(tmp_path):
    files = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -noenc -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files


@pytest.fixture
def environment(tmp_path):
    inherited = {name: text for name, text in os.environ.items() if "PALISADE_" not in name}
    return inherited | {"PALISADE_DATA_DIR": str(tmp_path / "store")}


@pytest.fixture
def server(environment, tmp_path):
    """`palisade serve`, on a new store."""
    log = tmp_path / "serve.log"
    with log.open("w") as output:
        command = [PALISADE, "serve", "--listen", "127.0.0.1:0"]
        process = subprocess.Popen(command, env=environment, stderr=output)
    try:
        pattern = r"(http://(\S+)/)\n.*token: (\S+)\n"
        found = eventually(lambda: re.search(pattern, log.read_text()), "the console's address")
        yield SimpleNamespace(url=found[1], address=found[2], token=found[3])
    finally:
        process.terminate()
        process.wait()
        print(log.read_text())
    assert "Traceback" not in log.read_text()


@pytest.fixture(scope="session")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for argument in (
        "--headless",
        "--no-sandbox",  # which needs a user other than root
        "--no-proxy-server",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with Browser(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """Wide, light and signed out. The test fails if a script does, or breaks the policy."""
    chromium.look()
    yield chromium
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    assert chromium.complaints() == []
