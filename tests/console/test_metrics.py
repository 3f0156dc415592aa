"""The Prometheus metrics."""

from datetime import UTC, datetime
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from palisade.services.certificates.service import Certificates
from palisade.services.reports import State
from palisade_console.api import metrics
from palisade_lab import eventually

from .scenes import MARKUP, tunnel
from .test_api import POLICY, V1


def scrape(client):
    """Each sample, by its name without the prefix and its labels' values in their names' order."""
    found = [
        (
            (sample.name.removeprefix("palisade_"), *dict(sorted(sample.labels.items())).values()),
            sample.value,
        )
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def test_fleet_is_measured_without_waiting_for_a_gateway(caller, fleet, monkeypatch):
    client = caller(scopes=["metrics"])
    twins = [tunnel("partner", out_octets=size) for size in (700, 50)]
    fleet.put("paris", tunnels=[*twins, tunnel(MARKUP, "down")])
    fleet.put("oslo", state=State.UNREACHABLE)
    expiry = datetime(2031, 1, 1, tzinfo=UTC)
    monkeypatch.setattr(
        Certificates, "in_use", lambda _: {"paris": SimpleNamespace(expires_at=expiry)}
    )
    eventually(lambda: scrape(client)["gateways", "unreachable"], "a reading")
    eventually(lambda: scrape(client)["gateways", "in sync"], "a reading")
    eventually(lambda: "certificate_expiry" in str(scrape(client)), "the certificates")
    fleet.hanging.add("paris")
    assert fleet.hang_reached.wait(10)

    expected = {
        ("gateways", "drift"): 0,
        ("gateway_state", "oslo", "unreachable"): 1,
        ("gateway_troubled", "oslo"): 1,
        ("gateway_troubled", "paris"): 0,
        ("gateway_revision", "paris"): 7,
        ("gateway_default_drops_total", "paris"): 42,
        ("tunnels", "up"): 2,
        ("tunnel_state", "paris", MARKUP, "strong", "down"): 1,
        ("tunnel_sent_bytes_total", "paris", "partner", "strong"): 750,
        ("certificate_expiry_timestamp_seconds", "paris"): expiry.timestamp(),
        ("working", "monitor"): 1,
    }
    samples = scrape(client)
    assert {key: samples.get(key) for key in expected} == expected

    monkeypatch.setattr(metrics, "MAX_TUNNELS", 1)
    samples = scrape(client)
    assert [key[-1] for key in samples if key[0] == "tunnel_state"] == ["down"]
    assert (samples["tunnels_omitted",], samples["tunnels", "up"]) == (2, 2)


def test_deployments_and_requests_are_counted_under_labels_that_no_client_chooses(
    caller, stranger, silent_gateway
):
    api = caller()
    api.post(f"{V1}/apply", json={"source": POLICY})
    for word in "ONE", "TWO":
        api.get(f"{V1}/gateways/{word}")
        stranger.open(f"/api/{word}", method=word)
    samples = scrape(api)
    assert samples["revision",] == samples["deployments", "waiting"] == 1
    assert samples["latest_deployment_gateways", "offline"] == 1
    assert samples["http_requests_total", "GET", f"{V1}/gateways/<name:name>", "404"] == 2
    assert samples["http_requests_total", "", "", "404"] == 2
    assert "ONE" not in str(samples)
