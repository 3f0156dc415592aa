"""Prometheus metrics, from the monitor's readings and the store. No gateway is asked."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version

import prometheus_client as prometheus
from flask import Blueprint, Flask, Response, g, request
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from palisade.services.access import Scope
from palisade.services.monitoring import Reading, Tunnel
from palisade.services.monitoring.readings import TUNNEL_STATES
from palisade.services.reports import DeploymentState, Phase, State
from palisade_console.api import failures
from palisade_console.context import EXTENSION, Console
from palisade_console.guard import bearer

MAX_TUNNELS = 2000
"""Those that have series of their own, the troubled first. A mesh's grow with the square."""

_GATEWAY_STATES = (*State, "checking", "unknown")
_BUCKETS = (0.01, 0.05, 0.2, 1, 5, 30)

Samples = Iterable[tuple[Sequence[str], float]]


def install(app: Flask) -> None:
    registry = prometheus.CollectorRegistry()
    registry.register(_Fleet(app.extensions[EXTENSION]))
    prometheus.ProcessCollector(registry=registry)
    answered = prometheus.Counter(
        "palisade_http_requests",
        "Requests that were answered.",
        ("method", "route", "status"),
        registry=registry,
    )
    durations = prometheus.Histogram(
        "palisade_http_request_duration_seconds",
        "The time until an answer began.",
        ("route",),
        buckets=_BUCKETS,
        registry=registry,
    )
    blueprint = Blueprint("metrics", __name__)
    blueprint.register_error_handler(Exception, failures.respond)

    @blueprint.before_app_request
    def start_clock() -> None:
        g.started = time.perf_counter()

    @blueprint.after_app_request
    def count(response: Response) -> Response:
        """Labels come from the routes, so no request can make up another."""
        method, route = (request.method, request.url_rule.rule) if request.url_rule else ("", "")
        answered.labels(method, route, response.status_code).inc()
        durations.labels(route).observe(time.perf_counter() - g.started)
        return response

    @blueprint.get("/metrics")
    @bearer(Scope.METRICS)
    def scrape() -> Response:
        text = prometheus.generate_latest(registry)
        return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
    app.register_blueprint(blueprint)


@dataclass(frozen=True, eq=False)
class _Fleet:
    console: Console

    def collect(self) -> Iterator[Metric]:
        monitor = self.console.monitor
        yield _gauge("build_info", "The server's version.", "version", [([version("palisade")], 1)])
        working = (
            (["monitor"], monitor.working),
            (["reconciler"], not self.console.reconciler.failing),
        )
        yield _gauge("working", "Whether a part of the server works.", "part", working)
        yield from _gateways(monitor.readings())
        yield from _tunnels(monitor.tunnels())
        yield from self._deployments()
        yield _gauge(
            "certificate_expiry_timestamp_seconds",
            "When the certificate that a gateway uses expires.",
            "gateway",
            (([name], it.expires_at.timestamp()) for name, it in monitor.certificates().items()),
        )

    def _deployments(self) -> Iterator[Metric]:
        deployments = self.console.services.deployments
        tally = _tally(DeploymentState, Counter(deployments.tally()))
        yield _gauge("deployments", "Deployments, by their state.", "state", tally)
        for latest in deployments.recent(1):
            states = _tally(DeploymentState, [latest.state])
            phases = _tally(Phase, (gateway.phase for gateway in latest.gateways))
            yield _gauge("revision", "The latest revision.", "", [([], latest.revision)])
            yield _gauge(
                "latest_deployment_state", "1 for the state that it is in.", "state", states
            )
            yield _gauge("latest_deployment_gateways", "Its gateways, by phase.", "phase", phases)
            started = [((), latest.started_at.timestamp())]
            yield _gauge("latest_deployment_start_timestamp_seconds", "When it began.", "", started)


def _gateways(readings: Sequence[Reading]) -> Iterator[Metric]:
    states = _tally(_GATEWAY_STATES, (reading.state for reading in readings))
    yield _gauge("gateways", "Gateways, by their state.", "state", states)
    named = [([each.gateway.name], each) for each in readings]
    agents = [(name, each.agent) for name, each in named if each.agent]
    yield _gauge(
        "gateway_state",
        "1 for the state that a gateway is in.",
        "gateway state",
        (([*name, each.state], 1) for name, each in named),
    )
    yield _gauge(
        "gateway_troubled",
        "Whether a gateway needs attention.",
        "gateway",
        ((name, each.troubled) for name, each in named),
    )
    yield _gauge(
        "gateway_revision",
        "The revision that a gateway last took, or 0.",
        "gateway",
        ((name, each.gateway.revision or 0) for name, each in named),
    )
    yield _gauge(
        "gateway_check_timestamp_seconds",
        "When a gateway was last asked.",
        "gateway",
        ((name, each.taken_at.timestamp()) for name, each in named if each.taken_at),
    )
    drops = ((name, agent.default_drops) for name, agent in agents)
    yield _counter("gateway_default_drops", "Packets that no rule matched.", "gateway", drops)
    repairs = ((name, agent.repairs) for name, agent in agents)
    yield _counter("gateway_repairs", "Times that it restored the kernel.", "gateway", repairs)


def _tunnels(tunnels: Sequence[Tunnel]) -> Iterator[Metric]:
    states = _tally(TUNNEL_STATES, (tunnel.state for tunnel in tunnels))
    yield _gauge("tunnels", "Tunnels, by their state.", "state", states)
    omitted = [((), max(len(tunnels) - MAX_TUNNELS, 0))]
    yield _gauge("tunnels_omitted", "Tunnels that have no series of their own.", "", omitted)
    # Two tunnels may have the same ends and protection, and a series may appear only once.
    alike: dict[tuple[str, ...], list[Tunnel]] = defaultdict(list)
    for tunnel in tunnels[:MAX_TUNNELS]:
        near = tunnel.near
        alike[near.gateway, tunnel.peer, near.status.protection or near.status.name].append(tunnel)
    labels = "gateway peer protection"
    worst = (
        ([*key, min((each.state for each in group), key=TUNNEL_STATES.index)], 1)
        for key, group in alike.items()
    )
    yield _gauge("tunnel_state", "1 for the state that a tunnel is in.", f"{labels} state", worst)
    for name, field, words in (
        ("tunnel_sent_bytes", "out_octets", "What the gateway sent through a tunnel."),
        ("tunnel_received_bytes", "in_octets", "What the gateway received through a tunnel."),
        ("tunnel_rekeys", "rekeys", "Times that a tunnel's SAs were replaced."),
    ):
        totals = (
            (key, sum(getattr(each.near.status, field) for each in group))
            for key, group in alike.items()
        )
        yield _counter(name, words, labels, totals)


def _tally(possible: Iterable[str], found: Iterable[str]) -> Samples:
    """With zeros, so that an alert has a series to watch."""
    totals = Counter(found)
    return [([value], totals[value]) for value in possible]


def _gauge(name: str, words: str, labels: str, samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"palisade_{name}", words, labels=labels.split()), samples)


def _counter(name: str, words: str, labels: str, samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"palisade_{name}", words, labels=labels.split()), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for values, value in samples:
        family.add_metric(list(map(str, values)), float(value))
    return family
