"""`palisade serve`, with real gateways behind it and a real browser in front."""

import subprocess
import sys
import urllib.request
from pathlib import Path

from selenium.webdriver.common.by import By

from palisade_lab import Flow
from palisade_lab.base import CHECKOUT

PALISADE = Path(sys.executable).with_name("palisade")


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
    browser.await_text("#gateways", r"paris \S+ In sync 1 ")
    browser.execute_script("document.querySelector('a[href$=paris]').click()")
    browser.await_text("#tunnels", "oslo Idle")
    browser.await_text("#rules", "db sites paris databases postgres Protect strong 0 0 B")

    two_sites.await_tunnel(Flow("10.1.0.5", "10.2.0.10", "tcp/5432"))
    # The page is not loaded again: it follows the gateway by itself.
    browser.await_text("#rules", "Protect strong [1-9]")
    spi = browser.await_text("#tunnels", r"oslo Up .* Outbound \S+ → \S+ (\w+) aes256gcm16")[1]
    assert f"spi 0x{spi}" in two_sites["paris"].run("ip xfrm state")
    browser.await_text("#exemptions", "198.18.0.1")

    browser.find_element(By.CSS_SELECTOR, ".account button").click()
    browser.await_text("h1", "Sign in")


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
