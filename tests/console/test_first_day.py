"""An administrator's first day: `palisade serve`, a browser in front, and real gateways behind."""

from palisade_lab import Flow

from .conftest import PASSWORD

DATABASE, WEB = (("10.1.0.5", "10.2.0.10", service) for service in ("tcp/5432", "tcp/80"))


def deploy(browser, revision, message):
    browser.await_text("#gateways", r"(?=.*oslo Changes \d+ rule)(?=.*paris Changes \d+ rule)")
    browser.press("Deploy")
    browser.fill("dialog[open]", message=f"{message}\n")
    await_deployment(browser, revision)


def await_deployment(browser, revision):
    outcome = browser.await_text("#outcome", f"Revision {revision} is deployed|failed", timeout=120)
    assert "deployed" in outcome[0], browser.await_text("#gateways", ".+")[0]
    browser.await_text("#gateways", "oslo Done .* paris Done")


def test_from_first_run_to_esp_on_the_wire_and_back(two_sites, server, browser):
    browser.get(server.url)
    assert browser.serious_faults() == []
    browser.fill(token=server.token, name="ada", password=f"{PASSWORD}\n")
    browser.press("Enrol a gateway")
    for gateway, onward in zip(
        two_sites.gateways.values(), ("Enrol another", "Build the first tunnel"), strict=True
    ):
        browser.await_text("#enrolment", "Test and enrol")
        browser.fill(name=gateway.name, address=gateway.endpoint, user=gateway.user)
        browser.fill(auth_passphrase=gateway.auth_pass, priv_passphrase=f"{gateway.priv_pass}\n")
        browser.await_text("#enrolment", f"{gateway.name} is enrolled")
        browser.press(onward)

    browser.await_text("h1", "The first tunnel")
    browser.fill(near_address="192.0.2.2", near_networks="10.2.0.0/24")
    browser.fill(far_address="192.0.2.1", far_networks="10.1.0.0/24", services="tcp/5432\n")
    browser.await_text("#tunnels", "Added oslo ↔ paris with strong")
    assert two_sites.verdict(*DATABASE) == "clear"  # a draft reaches no gateway
    deploy(browser, 1, "Connect the sites")
    two_sites.await_tunnel(Flow(*DATABASE))
    assert two_sites.verdict(*WEB) == "dropped"

    browser.press("Rules")
    browser.await_text("[data-name=paris-to-oslo]", "Protect strong [1-9]")
    browser.press("Add a rule above paris-to-oslo")
    browser.await_text("tr.editing", "Save")
    browser.find_element("name", "action").send_keys("Protect")
    browser.fill(name="web", to="oslo", service="tcp/80", **{"from": "paris", "with": "strong\n"})
    browser.await_text("[data-name=web]", "Added paris oslo tcp/80 Protect strong")
    browser.press("Review and deploy")
    browser.await_text("#traffic", "10.1.0.0/24 → 10.2.0.0/24 tcp/80 .*Newly encrypted")
    assert two_sites.verdict(*WEB) == "dropped"
    deploy(browser, 2, "Protect the web")
    assert two_sites.verdict(*WEB) == "esp"

    browser.press("Tunnels")
    browser.await_text("#tunnels", "oslo ↔ paris strong Up")
    browser.press("oslo ↔ paris")
    browser.await_text("#summary", r"Sent [\d.]+ k?B\W+[1-9]\d* packets")
    spi = browser.await_text("#sas", r"Outbound \S+ → \S+ (\w+) aes256gcm16")[1]
    assert f"spi 0x{spi}" in two_sites["paris"].run("ip xfrm state")
    browser.press("Rekey")
    browser.await_text("#summary", "Rekeys 1")

    browser.press("History")
    browser.press("Roll back to revision 1")
    browser.await_text("#traffic", "tcp/80 .*Newly dropped")
    assert two_sites.verdict(*WEB) == "esp"
    browser.press("Roll back now")
    await_deployment(browser, 3)
    assert two_sites.verdict(*WEB) == "dropped"
    assert two_sites.verdict(*DATABASE) == "esp"
