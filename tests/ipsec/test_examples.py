"""The scripts of docs/scripting.md, against peers configured by that page's own text."""

import os
import re
import subprocess

from palisade_lab import Flow
from palisade_lab.base import CHECKOUT

THERE = Flow("10.1.0.5", "10.2.0.5", "tcp/80")
BACK = Flow("10.2.0.5", "10.1.0.5", "tcp/80")
UNPROTECTED = Flow("10.1.0.5", "203.0.113.9", "tcp/80")
NETWORKS = {"PEER": "192.0.2.2", "LOCAL_NET": "10.1.0.0/24", "REMOTE_NET": "10.2.0.0/24"}


def block_with(text):
    page = (CHECKOUT / "docs/scripting.md").read_text()
    (block,) = (each for each in re.findall(r"```\w*\n(.*?)```", page, re.DOTALL) if text in each)
    return block


def run_example(script, gateway, state_dir, **settings):
    done = subprocess.run(
        [CHECKOUT / "examples" / script, "-t30", "-r0", *gateway.snmp.options, gateway.endpoint],
        env=os.environ | NETWORKS | settings | {"SNMP_PERSISTENT_DIR": str(state_dir)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def assert_only_the_two_networks_are_protected(net):
    for outcome in net.probe_all([THERE, BACK]):
        assert (outcome.verdict, outcome.replied) == ("esp", True)
    assert net.probe(UNPROTECTED).verdict == "clear"


def test_the_static_script_talks_to_plain_ip_xfrm(build, ipsec_lab, tmp_path):
    net = build(ipsec_lab, "paris", "oslo", plain=["oslo"])
    assert net.probe(THERE).verdict == "clear"
    sas = {"SPI_IN": "4097", "SPI_OUT": "4098", "KEY_IN": "1a" * 36, "KEY_OUT": "2b" * 36}

    run_example("static-tunnel.sh", net["paris"], tmp_path, **sas)
    assert not net.probe(THERE).delivered
    settings = [f"{name}={value}" for name, value in sas.items()]
    net["oslo"].run(["env", *settings, "sh", "-euc", block_with("ip xfrm state add")])

    assert_only_the_two_networks_are_protected(net)


def test_the_ike_script_talks_to_a_plain_swanctl_conf(build, ipsec_lab, tmp_path):
    net = build(ipsec_lab, "paris", "oslo", plain=["oslo"])
    assert net.probe(THERE).verdict == "clear"

    run_example("ike-tunnel.sh", net["paris"], tmp_path, PSK="replace this key")
    assert net.probe(THERE).verdict == "dropped"
    net["oslo"].swanctl(block_with("connections {"))

    net.await_tunnel(THERE)
    assert_only_the_two_networks_are_protected(net)
