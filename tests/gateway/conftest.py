import re

import pytest

from palisade_lab import Flow, sites

pytest.register_assert_rewrite(f"{__package__}.support")

from .support import IPV4, IPV6, protect_databases  # noqa: E402


class Iptables:
    """The little that the tests need to know of a back end."""

    name = "iptables"
    programs = ("iptables-legacy", "ip6tables-legacy")
    # iptables has no hook between DNAT and the choice of an SA. It follows a port forward of one of
    # the gateway's own addresses; any other that enters or leaves a tunnel is dropped.
    follows_any_dnat = False

    def rules(self, gateway):
        saved = "".join(gateway.run(f"{program}-save") for program in self.programs)
        return [line for line in saved.splitlines() if line.startswith("-A") and "PAL" in line]

    def flush(self, gateway):
        for program in self.programs:
            gateway.run(f"{program}-restore -w", stdin="*mangle\nCOMMIT\n")


class Nftables:
    name = "nftables"
    follows_any_dnat = True

    def rules(self, gateway):
        listed = gateway.run("nft --stateless list ruleset")
        tables = re.findall(r"^table ip6? palisade \{$(.*?)^\}", listed, re.MULTILINE | re.DOTALL)
        return [line for table in tables for line in table.splitlines() if line.startswith("\t\t")]

    def flush(self, gateway):
        gateway.run("nft flush table ip palisade; delete table ip6 palisade")


@pytest.fixture(scope="session", params=[Iptables(), Nftables()], ids=lambda backend: backend.name)
def backend(request):
    return request.param


@pytest.fixture
def build(build, backend):
    def build_with_backend(lab, *names, agent_options=(), **options):
        agent_options = ["--backend", backend.name, *agent_options]
        return build(lab, *names, agent_options=agent_options, **options)

    return build_with_backend


@pytest.fixture
def paris(site):
    return site["paris"]


@pytest.fixture
def snmp(paris):
    return paris.snmp


@pytest.fixture(params=[IPV4, IPV6], ids=["ipv4", "ipv6"])
def family(request):
    return request.param


@pytest.fixture(scope="package", params=["static", "ike"])
def kind(request):
    return request.param


@pytest.fixture(scope="package")
def _protected(ipsec_lab, backend, kind):
    with sites(ipsec_lab, "paris", "oslo", agent_options=["--backend", backend.name]) as net:
        assert net.verdict(IPV4.lan, IPV4.oslo, "tcp/5432") == "clear"
        assert net.verdict(IPV6.lan, IPV6.oslo, "tcp/5432") == "clear"
        protect_databases(net, kind)
        yield net


@pytest.fixture
def protected(_protected):
    """Two sites with their tunnels up. Tests share them, so each undoes what it does."""
    for family in IPV4, IPV6:
        _protected.await_tunnel(Flow(family.lan, family.oslo, "udp/5000"))
    yield _protected
    print(_protected.logs())
    for gateway in _protected.gateways.values():
        gateway.agent.check()
