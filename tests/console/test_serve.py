"""`palisade serve`, with real gateways behind it and a real browser in front."""

import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from palisade_lab import Flow, eventually
from palisade_lab.base import CHECKOUT, program

PALISADE = Path(sys.executable).with_name("palisade")


@pytest.fixture
def environment(tmp_path):
    inherited = {name: text for name, text in os.environ.items() if "PALISADE_" not in name}
    return inherited | {"PALISADE_DATA_DIR": str(tmp_path / "store")}


@pytest.fixture
def server(environment, tmp_path):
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


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for argument in (
        "--headless",
        "--no-sandbox",  # which needs a user other than root
        "--no-proxy-server",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size=1280,1000",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        yield browser


def await_text(browser, selector, pattern):
    script = "return document.querySelector(arguments[0])?.innerText ?? ''"

    def attempt():
        return re.search(pattern, " ".join(browser.execute_script(script, selector).split()))

    return eventually(attempt, f"{pattern!r} in {selector}", timeout=60)


def test_administrator_sees_a_rule_and_a_live_tunnel(two_sites, environment, server, browser):
    for name, gateway in two_sites.gateways.items():
        keys = {"PALISADE_AUTH_PASS": gateway.auth_pass, "PALISADE_PRIV_PASS": gateway.priv_pass}
        add = [PALISADE, "gateway", "add", name, gateway.endpoint, "--user", gateway.user]
        subprocess.run(add, env=environment | keys, check=True)
    apply = [PALISADE, "apply", CHECKOUT / "examples/two-sites.yaml", "--yes"]
    subprocess.run(apply, env=environment, check=True)

    browser.get(server.url)
    for field, value in ("token", server.token), ("name", "ada"), ("password", "p" * 12 + "\n"):
        browser.find_element(By.NAME, field).send_keys(value)
    await_text(browser, "#gateways", r"paris \S+ In sync 1 ")
    browser.execute_script("document.querySelector('a[href$=paris]').click()")
    await_text(browser, "#tunnels", "oslo Idle")
    await_text(browser, "#rules", "db sites paris databases postgres Protect strong 0 0 B")

    two_sites.await_tunnel(Flow("10.1.0.5", "10.2.0.10", "tcp/5432"))
    # The page is not loaded again: it follows the gateway by itself.
    await_text(browser, "#rules", "Protect strong [1-9]")
    spi = await_text(browser, "#tunnels", r"oslo Up .* Outbound \S+ → \S+ (\w+) aes256gcm16")[1]
    assert f"spi 0x{spi}" in two_sites["paris"].run("ip xfrm state")
    await_text(browser, "#exemptions", "198.18.0.1")

    browser.find_element(By.CSS_SELECTOR, ".account button").click()
    await_text(browser, "h1", "Sign in")
    assert browser.get_log("browser") == []  # no script error, and nothing that the CSP blocked


def test_cookie_is_secure_behind_a_local_tls_proxy(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"{server.url}setup", headers={"X-Forwarded-Proto": "https"})
    with opener.open(request) as answer:
        assert "Secure" in answer.headers["Set-Cookie"].split("; ")


def test_address_in_use_is_explained(server, environment):
    command = [PALISADE, "serve", "--listen", server.address]
    second = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert second.returncode == 1
    assert f"cannot listen on {server.address}" in second.stderr
    assert "token" not in second.stderr
