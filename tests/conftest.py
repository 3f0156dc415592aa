"""The lab's fixtures. A lab starts on first use and lasts the session; networks last one test."""

import contextlib
import gc
import re
import resource
import signal
from pathlib import Path

import pytest

from palisade_lab import Lab, sites
from palisade_lab.base import CHECKOUT

SANITIZED_AGENT = CHECKOUT / "build/sanitize/palisade-agent"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share sites go to one worker, which then builds those sites once."""
    items.sort(key=lambda item: item.path.stem == "test_fail_closed")  # these leave spare SAs
    items.sort(key=lambda item: item.path.parent.name != "packages")  # few, and slow: not last
    for item in items:
        group = item.path.stem
        if "protected" in item.fixturenames:
            group = item.callspec.params["backend"].name
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{group}"))


def pytest_collection_finish():
    """Spares the collector a walk through every module, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def lab():
    with Lab(ipsec=False, agent=SANITIZED_AGENT) as lab:
        yield lab


@pytest.fixture(scope="session")
def ipsec_lab():
    with Lab(ipsec=True, agent=SANITIZED_AGENT) as lab:
        yield lab


@pytest.fixture
def build():
    """Builds sites as `sites` does. Their logs are shown if the test fails."""
    with contextlib.ExitStack() as networks:

        def build(lab, *names, **options):
            network = networks.enter_context(sites(lab, *names, **options))
            networks.callback(lambda: print(network.logs()))
            return network

        yield build


@pytest.fixture
def site(build, lab):
    return build(lab, "paris")


@pytest.fixture
def clear_sites(build, lab):
    return build(lab, "paris", "oslo")


@pytest.fixture
def two_sites(build, ipsec_lab):
    return build(ipsec_lab, "paris", "oslo")


CAP_SECONDS, CAP_BYTES = 10, 256 << 20
"""What it may take to refuse an input that is past a limit: CPU time, and further memory."""


def _data_size(status):
    return int(re.search(r"VmData:\s*(\d+) kB", status)[1]) << 10


@pytest.fixture
def capped():
    """`with capped():` runs under those caps. Start no process there: it would inherit them."""

    @contextlib.contextmanager
    def capped(seconds=CAP_SECONDS, memory=CAP_BYTES):
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        cap = _data_size(Path("/proc/self/status").read_text()) + memory
        with contextlib.ExitStack() as restore:
            # Not RLIMIT_CPU: it counts from the start, by ticks, which drift from process_time.
            former = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("out of CPU time"))
            restore.callback(signal.signal, signal.SIGPROF, former)
            restore.callback(signal.setitimer, signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            restore.callback(resource.setrlimit, resource.RLIMIT_DATA, (soft, hard))
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
            yield

    return capped


@pytest.fixture
def cap_agent():
    """`cap_agent(gateway)`: past those caps, the kernel ends its agent, and so fails the test."""

    def cap_agent(gateway):
        pid = gateway.agent.pid
        memory = _data_size(gateway.read(f"/proc/{pid}/status")) + 2 * CAP_BYTES  # for ASan
        gateway.run(f"prlimit --pid {pid} --cpu={CAP_SECONDS} --data={memory}")

    return cap_agent
