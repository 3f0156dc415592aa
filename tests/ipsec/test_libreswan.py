"""Libreswan as the far end, by a pre-shared key and by the certificate recipe of docs/ike.md."""

import os
import subprocess

import pytest

from palisade_lab import Flow, sites
from palisade_lab.base import CHECKOUT
from palisade_lab.certificates import issue
from palisade_lab.libreswan import take_over
from palisade_lab.rows import ACCEPT, PSK, TRUE, bind, group, ike_tunnel, match, rule

PARIS, OSLO = "192.0.2.1", "192.0.2.2"
NEAR, FAR = "10.1.0.0/24", "10.2.0.0/24"
THERE, BACK = Flow("10.1.0.5", "10.2.0.5", "tcp/80"), Flow("10.2.0.5", "10.1.0.5", "tcp/80")
ENDS = {"left": OSLO, "leftsubnet": FAR, "right": PARIS, "rightsubnet": NEAR}


@pytest.fixture(scope="module")
def authority():
    return issue("root", ca=True, rsa_bits=2048)


@pytest.fixture(scope="module")
def _ends(ipsec_lab, authority):
    with sites(ipsec_lab, "paris", "oslo", plain=["oslo"]) as net:
        secrets = f'{OSLO} {PARIS} : PSK "{PSK.decode()}"\n'
        yield (
            net,
            take_over(net["oslo"], issue("oslo", authority, rsa_bits=2048), authority, secrets),
        )


@pytest.fixture
def ends(_ends):
    net, _ = _ends
    yield _ends
    print(net.logs())
    net["paris"].snmp.set({"palisadeRelease.0": "release"})


def assert_protected(net):
    net.await_tunnel(THERE, 20)
    outcome = net.probe(BACK)
    assert (outcome.verdict, outcome.replied) == ("esp", True)


def test_libreswan_calls_with_a_pre_shared_key(ends):
    net, libreswan = ends
    tunnel, rest = ike_tunnel("psk", OSLO), rule("rest", TRUE, ACCEPT)
    ingress = group("in", rule("in", match(FAR, NEAR), tunnel), rest)
    egress = group("out", rule("out", match(NEAR, FAR), tunnel), rest)
    net["paris"].snmp.create(bind(ingress=ingress, egress=egress))
    assert not net.probe(BACK).delivered

    algorithms = {"ike": "aes128-sha2_256;dh31", "esp": "aes_gcm128", "pfs": "no"}
    with libreswan.connection("psk", authby="secret", **ENDS, **algorithms):
        assert "established Child SA" in libreswan.whack("--name", "psk", "--initiate")
        assert_protected(net)


def test_the_certificate_recipe_calls_libreswan(ends, authority, tmp_path):
    net, libreswan = ends
    paris, own = net["paris"], issue("paris", authority, rsa_bits=2048)
    settings = {"PEER": OSLO, "LOCAL_NET": NEAR, "REMOTE_NET": FAR, "PEER_DN": "CN=oslo,O=Lab"}
    for name, content in (("CA", authority.pem), ("CERT", own.pem), ("KEY", own.key_pem)):
        (tmp_path / name).write_bytes(content)
        settings[name] = str(tmp_path / name)
    done = subprocess.run(
        [CHECKOUT / "examples/certificate-tunnel.sh", "-t30", *paris.snmp.options, paris.endpoint],
        env=os.environ | settings | {"SNMP_PERSISTENT_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr

    identities = {"leftcert": "own", "leftid": "%fromcert", "rightid": "O=Lab, CN=paris"}
    algorithms = {"ike": "aes256-sha2_256;dh19", "esp": "aes_gcm256", "pfs": "no"}
    with libreswan.connection("signed", authby="rsasig", **ENDS, **identities, **algorithms):
        assert not net.probe(BACK).delivered
        assert_protected(net)
        assert "remote 'O=Lab, CN=oslo'" in paris.run("swanctl --list-sas")
