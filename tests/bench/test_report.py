"""The command's arguments, its files, and what it says when something is not installed."""

import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from palisade.cli import main
from palisade_bench import experiments, plots, prerequisites, record, report, throughput
from palisade_bench.experiments import Experiment, Place
from palisade_bench.record import Machine, Result
from palisade_bench.results import BenchError, Measure, Point, Target
from palisade_bench.settings import Settings

HOST = Machine("6.12.1", False, "A <processor>", 2, 2**33, 0.1)
GUEST = replace(HOST, kernel="6.1.0", guest=True, emulated=True)


def result(experiment, machine, day, *measures, **fields):
    finished = f"2030-01-0{day}T00:00:00+00:00"
    return Result(experiment, "", experiment, [machine], finished, measures=measures, **fields)


def curve(series, *rates):
    return [
        Measure(
            f"{series}.{n}", series, "Mbit/s", [y / 2, y, y], point=Point("Rate", series, 10**n)
        )
        for n, y in enumerate(rates)
    ]


def bench(*arguments):
    return CliRunner().invoke(main, ["bench", *map(str, arguments)])


def test_runs_merge_into_one_report_that_labels_each_emulated_figure(tmp_path):
    def ratio(value):
        return Measure("ike.ratio", "<b>IKE</b>", "x", [value], Target("<=", 1.1), in_2003="428 ms")

    absent = Measure("idea", "idea", "%", [], absent="absent from Linux")
    runs = [
        [result("ike", GUEST, 2, ratio(1.5), absent)],
        [result("ike", GUEST, 1, ratio(1.0)), result("filters", HOST, 1, *curve("list", 900, 9))],
        [result("ike", GUEST, 3, error="no tunnel")],
    ]
    arguments = []
    for number, results in enumerate(runs):
        (path := tmp_path / f"{number}.json").write_text(record.to_json(results))
        arguments += ["--merge", path]
    run = bench(*arguments, "--output", tmp_path / "all.json")
    assert run.exit_code == 0, run.output
    assert re.search(r"<b>IKE</b> \(emulated\) +1.50 x +≤ 1.1 missed", run.stdout)

    measures = json.loads((tmp_path / "all.json").read_text())["measures"]
    assert [(each["key"], each["median"], each["emulated"]) for each in measures] == [
        ("list.0", 900, False),
        ("list.1", 9, False),
        ("ike.ratio", 1.5, True),
        ("idea", None, True),
    ]
    page = (tmp_path / "all.html").read_text()
    filters, ike = page.split("<section")[1:]
    assert "emulated" not in filters
    assert '<span class="tag">emulated</span> 1.50 x' in ike
    for words in "Linux 6.1.0 in an emulated guest", "absent from Linux", "428 ms":
        assert words in ike
    assert "0 of 1 met" in page
    assert "<b>IKE" not in page
    assert "<processor>" not in page
    assert not re.search(r'src=|href="[^#]|url\(|<script|<link', page)
    (drawing,) = re.findall(r"<svg.*?</svg>", filters, re.DOTALL)
    assert len(ElementTree.fromstring(drawing).findall(".//circle")) == 2


def test_marks_stand_where_the_axes_say():
    (plot,) = plots.lay_out([*curve("tree", 1000, 1000, 1000), *curve("list", 1000, 100, 10)])
    across, up = ({label: at for at, label in ticks} for ticks in (plot.x_ticks, plot.y_ticks))
    assert [(mark.x, mark.y) for mark in plot.series["list"]] == [
        (across["1"], up["1,000"]),
        (across["10"], up["100"]),
        (across["100"], up["10"]),
    ]
    (bars,) = plots.lay_out([Measure("a", "A", "s", [0]), Measure("b", "B", "s", [2, 4, 5])])
    across = {label: at for at, label in bars.x_ticks}
    assert [(mark.x, mark.high) for mark in bars.series[""]] == [
        (across["0"], across["0"]),
        (across["4"], across["5"]),
    ]


def test_results_of_the_first_format_are_still_read(tmp_path):
    machine = {"kernel": "6.1", "guest": True, "cpu": "x", "cores": 1, "memory_bytes": 1, "load": 0}
    measure = {"key": "k", "title": "T", "unit": "x", "samples": [2], "backend": "nftables"}
    measure |= {"target": {"relation": "<=", "limit": 1}, "median": 2, "met": False}
    old = {"version": 1, "palisade": "0.1.0", "finished_at": "2030", "machine": machine}
    (path := tmp_path / "old.json").write_text(json.dumps(old | {"measures": [measure]}))
    (found,) = record.load(path)
    assert found.emulated
    assert found.measures[0].met is False
    assert "0 of 1 met" in report.to_html([found])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{\n,", "line 2 is not JSON"),
        ("[]", "it holds no results"),
        ('{"version": 3}', "version 3"),
        ('{"version": 2, "results": [{}]}', "0.experiment: Field required"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(tmp_path, text, words):
    (path := tmp_path / "bad.json").write_text(text)
    run = bench("--merge", path, "--output", path)
    assert run.exit_code == 1
    assert words in run.stderr
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--only cipers", 'Did you mean "ciphers"'),
        ("--only path", "--only path needs --between"),
        ("--only ike --skip ipsec", "leaves no experiment"),
        ("--cipher rot13", '"rot13" is not measured'),
        ("--enrolled paris oslo", "Give both"),
        ("--between -oProxyCommand=x b", "is not a host"),
        ("--between a=224.0.0.1 b", "is not a host"),
        ("--only compile --output out.html", "need two files"),
    ],
)
def test_wrong_arguments_are_explained(arguments, words):
    run = bench(*arguments.split())
    assert run.exit_code == 2
    assert words in run.stderr


def test_an_experiment_that_lacks_its_input_is_left_out_with_a_word():
    said = []
    chosen = experiments.choose(["server"], [], Settings(), said.append)
    assert [each.name for each in chosen] == ["compile"]
    assert said == ["Leaving out check, which needs --classbench."]


def test_only_the_experiment_that_changes_nothing_runs_on_hosts_unasked():
    def chosen(**settings):
        return experiments.choose([], [], Settings(**settings))

    assert [each.name for each in chosen(between=("a", "b"))] == ["path"]
    assert {each.place for each in chosen()} == {Place.SERVER, Place.HOST, Place.IPSEC}


def test_a_failed_experiment_loses_no_other(tmp_path, monkeypatch):
    def fail(_):
        raise BenchError("the packets went astray.")

    listed = [
        Experiment("bad", "Bad", fail, Place.SERVER, ()),
        Experiment("good", "Good", lambda _: curve("list", 1, 2), Place.SERVER, ()),
    ]
    monkeypatch.setattr(experiments, "EXPERIMENTS", listed)
    run = bench("--output", tmp_path / "out.json")
    assert run.exit_code == 1
    assert "[2/2] good" in run.stderr
    bad, good = record.load(tmp_path / "out.json")
    assert (bad.error, len(good.measures)) == ("the packets went astray.", 2)
    assert "went astray" in (tmp_path / "out.html").read_text()


def test_netperf_is_preferred_and_its_component_is_only_mentioned():
    def choose(wanted, *installed):
        said = []
        tool = throughput.choose(wanted, {n: n for n in installed}.get, "here", said.append)
        return tool.name, "non-free" in said[0]

    assert choose(None, "netperf", "netserver", "iperf3") == ("netperf", False)
    assert choose(None, "iperf3") == ("iperf3", True)
    with pytest.raises(BenchError, match=r"(?s)needs netperf, which .* non-free"):
        choose("netperf", "iperf3")


def test_an_installed_server_is_told_what_to_install(monkeypatch):
    chosen = experiments.choose(["push"], [], Settings())
    monkeypatch.setitem(prerequisites._LAB, "no-such-program", "its-package")
    with pytest.raises(BenchError, match="apt-get install its-package"):
        prerequisites.check(chosen)
    monkeypatch.setattr(prerequisites, "FROM_CHECKOUT", False)
    monkeypatch.setattr(prerequisites, "AGENT", Path("/nowhere/palisade-agent"))
    with pytest.raises(BenchError, match="Install the palisade-agent package"):
        prerequisites.check(chosen)
