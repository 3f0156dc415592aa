"""The packet source: what it sends, where it may, and the captures that it replays."""

import io
from contextlib import ExitStack
from dataclasses import replace

import dpkt
import pytest
from tests.bench.benches import TINY, bench_in

from palisade_bench import captures, load, mixes
from palisade_bench.results import BenchError
from palisade_bench.route import SOURCE_INTERFACE, compile_source
from palisade_lab import LabError
from palisade_lab.crafted import Ends

FOUR = Ends("10.1.0.5", "203.0.113.9", 1024, 53).udp(b"question")
SIX = Ends("2001:db8:1::5", "2001:db8:ffff::9", 1024, 53).udp(b"question")
MACS = bytes(12)


def capture(path, frames, link=1, module=dpkt.pcap):
    file = io.BytesIO()
    writer = module.Writer(file, linktype=link)
    for frame in frames:
        writer.writepkt(frame, ts=1)
    path.write_bytes(file.getvalue())
    return path


@pytest.mark.parametrize("module", [dpkt.pcap, dpkt.pcapng])
@pytest.mark.parametrize(
    ("link", "four", "six"),
    [
        (1, MACS + b"\x08\x00", MACS + b"\x81\x00\x00\x07\x86\xdd"),
        (101, b"", b""),
        (113, bytes(14) + b"\x08\x00", bytes(14) + b"\x86\xdd"),
        (276, b"\x08\x00" + bytes(18), b"\x86\xdd" + bytes(18)),
    ],
)
def test_a_capture_gives_its_packets_at_their_own_length(tmp_path, module, link, four, six):
    jumbo = Ends("10.1.0.5", "203.0.113.9", 1, 1).udp(bytes(1473))
    frames = [four + FOUR + b"padding", six + SIX[:-8], four + jumbo, bytes(60)]
    found = captures.read(capture(tmp_path / "file", frames, link, module))
    assert found == ([FOUR, SIX[:-8] + bytes(8)], 2)


def test_a_file_that_cannot_be_replayed_says_why(tmp_path):
    whole = capture(tmp_path / "cut", [FOUR, FOUR], 101).read_bytes()
    (tmp_path / "cut").write_bytes(whole[: -len(FOUR) - 4])
    (tmp_path / "text").write_text("hello")
    capture(tmp_path / "radio", [FOUR], 127)
    capture(tmp_path / "arp", [MACS + b"\x08\x06" + FOUR])
    causes = {"cut": "record 2 is", "text": "it is not a", "radio": "its link", "arp": "it has no"}
    for name, cause in causes.items():
        with pytest.raises(BenchError, match=f"{name}: {cause} .*\nName a pcap"):
            captures.read(tmp_path / name)


def test_the_source_sends_only_from_a_lab_host_and_within_bounds(build, lab, tmp_path):
    net = build(lab, "paris", plain=["paris"])
    paris, source = net["paris"], lab.install(compile_source(tmp_path, "load_source"))
    line = f"{FOUR.hex()}\n"
    paris.ip(f"link add {SOURCE_INTERFACE} type veth peer name other")
    for node in paris.host, paris:
        with pytest.raises(LabError, match="not a lab host"):
            node.run([source, "1000", "0.01"], line)

    loader = load.Loader(source, paris, net.nodes["internet"])
    for rate, seconds in ("1000", "61"), ("1e8", "1"), ("nan", "1"):
        with pytest.raises(LabError, match="give up to"):
            paris.host.run([source, rate, seconds], line)
    loader.prepare([FOUR, SIX])
    loader.offer(1000, 0.02)
    sample = loader.offer(1000, 0.02)
    assert 0 < sample.offered == sample.forwarded <= 1.1
    paris.run("iptables-legacy -A FORWARD -j DROP")
    sample = loader.offer(1000, 0.02)
    assert sample.forwarded < sample.offered


def test_every_mix_and_a_capture_give_curves(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(mixes, "MANY_SOURCES", 64)
    monkeypatch.setattr(load, "RATES", (50_000, 100_000))
    pcap = capture(tmp_path / "dns.pcap", [FOUR, SIX], 101)
    with ExitStack() as resources:
        bench = bench_in(lab, resources, replace(TINY, pcap=pcap))
        measures = load.measure(bench) + load.replay(bench)
    peaks = {each.key: each.median for each in measures if not each.point}
    assert set(peaks) == {"replay.most", *(f"load.{key}.most" for key in mixes.MIXES)}
    assert all(peaks.values())
    assert {each.point.series for each in measures if each.point} >= {"offered", "dropped"}
