"""The demo, run as a user runs it."""

import re
import shlex
import signal
import subprocess
import sys
import urllib.request

from palisade_lab.demo import POLICY

DEMO = [sys.executable, "-m", "palisade_lab", "demo"]
WITHOUT_IPSEC = """
from palisade_lab import Lab, __main__, demo

demo.Lab = lambda: Lab(ipsec=False)
raise SystemExit(__main__.main())
"""


def verdicts(output):
    return re.findall(r"^10\..* clear +(ESP|clear|dropped) +(ok|WRONG)", output, re.MULTILINE)


def test_the_demo_shows_each_fate_and_what_it_prints_works(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([*DEMO, "--keep"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            output = ""
            for line in demo.stdout:
                output += line
                if "PALISADE_DATA_DIR=" in line:
                    break
            fates = ["ESP"] * 2 + ["clear"] * 2 + ["dropped"] * 3
            assert verdicts(output) == [(fate, "ok") for fate in fates], output

            walk = shlex.split(re.search(r"snmpwalk .*", output)[0])
            assert "aes256gcm16" in subprocess.check_output(walk, text=True)
            assert "oslo" in subprocess.check_output(line, shell=True, text=True)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(re.search(r"Console: (\S+)", output)[1]) as page:
                assert b"token" in page.read()
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert not list(tmp_path.iterdir())


def test_the_demo_fails_if_protected_traffic_goes_in_clear(tmp_path):
    """This policy needs no IPsec, which spares a guest."""
    lax = POLICY.read_text().replace("action: protect, with: strong", "action: accept")
    (policy := tmp_path / "lax.yaml").write_text(lax.partition("\ntests:")[0])
    command = [sys.executable, "-c", WITHOUT_IPSEC, "demo", "--policy", policy]
    demo = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert demo.returncode == 1
    assert verdicts(demo.stdout)[:3] == [("clear", "WRONG"), ("clear", "WRONG"), ("clear", "ok")]
