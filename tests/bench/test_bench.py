"""That the benchmarks run, and notice when they measure the wrong thing. Speed is not tested."""

import json

import pytest
from click.testing import CliRunner

from palisade_bench import classbench, workload
from palisade_bench.__main__ import main
from palisade_bench.results import BenchError, Measure, Target, interleave
from palisade_bench.route import Route, compile_source
from palisade_lab import LabError

QUICK = "packet", "deployment", "memory"
TINY_SET = """\
@20.0.0.0/8	30.1.0.0/16	1024 : 65535	80 : 80	0x06/0xFF	0x0000/0x0000
@20.0.0.0/7	0.0.0.0/0	0 : 65535	0 : 1023	0x06/0xFF	0x0000/0x0000
@0.0.0.0/0	30.0.0.0/8	0 : 65535	0 : 65535	0x2f/0xFF	0x0000/0x0000
@0.0.0.0/0	30.1.0.0/16	0 : 65535	53 : 53	0x11/0xFF	0x0000/0x0000
@0.0.0.0/1	0.0.0.0/0	0 : 65535	0 : 65535	0x00/0x00	0x0000/0x0000
"""


def small_run(tmp_path, *options):
    output = tmp_path / "bench.json"
    sizes = ["--rules", "40", "--memory-rules", "40", "--gateways", "4", "--rounds", "1"]
    sizes += ["--spokes", "40", "--watched", "4", "--sources", "256"]
    run = CliRunner().invoke(main, [*sizes, "--output", str(output), *options])
    assert run.exit_code == 0, run.output
    results = json.loads(output.read_text())
    assert results["machine"]["kernel"] in run.stdout
    return results["measures"]


def targets(tmp_path, *options):
    measures = small_run(tmp_path, "--backend=nftables", *options)
    assert {each["backend"] for each in measures} == {"nftables", ""}
    return {each["key"]: each for each in measures if each["target"]}


def test_small_run_reports_the_targets_of_one_gateway(tmp_path):
    targeted = targets(tmp_path, *(f"--only={each}" for each in (*QUICK, "compile")))
    assert set(targeted) == {
        *("packet.overhead", "packet.ratio", "apply.ratio", "rows.changed", "rows.unchanged"),
        *("memory.resident", "memory.peak", "memory.restart"),
        *("compile.seconds", "compile.peak"),
    }
    assert 0 < targeted["rows.changed"]["median"] <= 10
    assert targeted["rows.unchanged"]["samples"] == [0]
    assert 1 < targeted["memory.resident"]["median"] <= targeted["memory.peak"]["median"]


@pytest.mark.long
def test_small_run_reports_the_other_targets(tmp_path):
    elsewhere = (*QUICK, "push", "scale", "tables", "filters", "load", "ipsec")
    targeted = targets(tmp_path, *(f"--skip={each}" for each in elsewhere))
    assert set(targeted) == {
        *("large.ratio", "normalizer.rate", "syn.slowdown"),
        *("monitor.256.128", "monitor.256.1024", "monitor.256.16384"),
        *("guarantee.error", "guarantee.miscounted"),
        *("set.ratio", "set.work_ratio"),
        *("fleet.ratio", "fleet.growth", "fleet.lost"),
        *("console.slowest", "console.silent"),
        *("compile.seconds", "compile.peak"),
    }
    assert targeted["guarantee.miscounted"]["samples"] == [0]
    assert targeted["fleet.lost"]["samples"] == [0]


def test_one_experiment_runs_alone_on_the_other_back_end(tmp_path):
    measures = small_run(tmp_path, "--only", "change", "--backend", "iptables")
    assert {(each["key"].partition(".")[0], each["backend"]) for each in measures} == {
        ("set", "iptables"),
        ("insert", "iptables"),
    }


@pytest.mark.parametrize(
    ("target", "met"),
    [(Target("<=", 2), True), (Target("<=", 1.9), False), (Target(">=", 3), False), (None, None)],
)
def test_target_is_judged_by_the_median(target, met):
    assert Measure("key", "title", "x", [1, 2, 30], target).met is met


def test_a_classbench_set_gives_each_packet_its_verdict(tmp_path):
    (tmp_path / "tiny_10k").write_text(TINY_SET)
    output = tmp_path / "bench.json"
    options = ["--only", "classbench", "--classbench", str(tmp_path), "--backend", "iptables"]
    options += ["--only", "check", "--rounds", "1"]
    run = CliRunner().invoke(main, [*options, "--output", str(output)])
    assert run.exit_code == 0, run.output
    assert "classbench.tiny_10k.ratio" in output.read_text()
    assert "Check tiny_10k: 5 rules" in output.read_text()


def test_first_match_of_a_classbench_set(tmp_path):
    (path := tmp_path / "set").write_text(TINY_SET)
    near, far = 20 << 24, (30 << 24) + (1 << 16)
    points = [(near, far, 6, 1024, 80), (near, far, 6, 1023, 80), (near, far, 6, 1, 1024)]
    points.append((1 << 31, far, 17, 1, 54))
    assert classbench.first_matches(classbench.read(path), points) == [0, 1, 4, None]
    path.write_text(TINY_SET + "@20.0.0.0/8")
    with pytest.raises(BenchError, match="set:6: this is not"):
        classbench.read(path)


def test_each_trial_goes_first_in_turn():
    turns = iter(range(4))
    assert interleave(dict.fromkeys("ab", lambda: next(turns)), 2) == {"a": [0, 3], "b": [1, 2]}


def test_route_refuses_a_result_unless_the_right_packets_arrive(build, lab, tmp_path):
    net = build(lab, "paris", plain=["paris"])
    source = lab.install(compile_source(tmp_path))
    rules = workload.make_rules(10)
    flows = workload.packets(rules, 1)
    with pytest.raises(LabError, match="not a lab host"):
        net["paris"].host.run([source, "16"], " ".join(map(str, flows[0])))

    route = Route(source, net["paris"], net.nodes["internet"])
    route.prepare(flows)
    assert route.cost() > 0
    with pytest.raises(BenchError, match=", not 0"):
        route.confirm_drops(flows)

    net["paris"].run("iptables-legacy-restore", workload.iptables_file(1, rules))
    route.confirm_drops(flows)
    with pytest.raises(BenchError, match="forwarded 0 of"):
        route.cost()
