"""benchmarks/paper_tables.py on the CPU, with ten colours in place of CIFAR-10."""

import json
import shutil

import gpu
import numpy as np
import paper_piece
import paper_record
import paper_tables
import paper_work
import parcels
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pictures import encoded

from tailwise.bench import corpus
from tailwise.bench.paper import Published
from tailwise.bench.runner import Runner, Workplace
from tailwise.core.errors import TrainingError, UserError
from tailwise.core.run_files import read_history
from tailwise.training.streamed import StreamedRun

CELL = "cifar10-n4-m12-r4-{}-8px"
LIST = [(CELL.format("reversed"), "acr"), (CELL.format("consistent"), "acr"), (CELL.format("uniform"), "fixmatch")]


def published(top1, std):
    return Published(2, None, "", top1, std)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("cifar"), np.random.default_rng(0)
    colours = random.integers(20, 235, (10, 3))
    for part, each in (("train", 30), ("test", 3)):
        labels = np.repeat(np.arange(10), each)
        pixels = (colours[labels, None, None] + random.integers(-20, 20, (len(labels), 8, 8, 3))).astype(np.uint8)
        table = pa.table({"image": [{"bytes": encoded(image)} for image in pixels], "label": [f"c{n}" for n in labels]})
        pq.write_table(table, folder / f"cifar10-{part}.parquet")
    return folder


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs the script on a machine of the given name. Each has a work folder and parcels of its own."""
    monkeypatch.setattr(paper_record, "LIST", LIST)
    monkeypatch.setattr(paper_record, "published_figure", lambda *_: published(85.0, 0.09))
    monkeypatch.setitem(paper_work.TOY, "steps", 20)
    monkeypatch.setattr(corpus, "_DIGEST_SAMPLE", 5)
    monkeypatch.setattr(paper_piece, "passes_tests", lambda selection: True)

    def command(machine, *words):
        places = ["--work", tmp_path / machine, "--parcels", tmp_path / machine / "parcels"]
        paper_tables.main(list(map(str, [*words, *places, "--toy", "--device", "cpu"])))
        return paper_work.WorkFolder(tmp_path / machine, toy=True)

    return command


@pytest.fixture
def short_pieces(monkeypatch):
    """A piece's time is up after 14 steps of any runs."""
    step, train = StreamedRun.step, paper_piece.Piece.train

    def short_train(piece, specs):
        taken = []

        def counted(run):
            step(run)
            taken.append(run)
            if len(taken) >= 14:
                piece.deadline = piece.last_start = 0

        monkeypatch.setattr(StreamedRun, "step", counted)
        train(piece, specs)

    monkeypatch.setattr(paper_piece.Piece, "train", short_train)


def steps(work):
    return [paper_work.progress(work.runs / spec.path) for spec in work.specs]


def outcome(folder):
    return [entry | {"seconds": 0} for entry in read_history(folder)], json.loads((folder / "run.json").read_text())[
        "data"
    ]


def test_pieces_on_bare_machines_give_the_runs_of_bench(command, short_pieces, data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(parcels, "VOLUME_BYTES", 200_000)
    tracked, most_parcels = paper_record.RESULTS.read_bytes(), 0
    for piece in range(8):
        shutil.rmtree(tmp_path / "gpu", ignore_errors=True)
        command("home", "pack", "--data", data)
        sent = [folder for folder in sorted((tmp_path / "home" / "parcels").iterdir()) if any(folder.iterdir())]
        for parcel in sent:  # each transfer replaces the last
            shutil.rmtree(tmp_path / "gpu" / "parcels", ignore_errors=True)
            shutil.copytree(parcel, tmp_path / "gpu" / "parcels" / parcel.name)
            command("gpu", "--out", tmp_path / f"back{piece}", "--streams", 2)
        home, most_parcels = command("home", "collect", tmp_path / f"back{piece}"), max(most_parcels, len(sent))
        if not home.waiting():
            break
    assert (piece >= 3, most_parcels > 1, home.waiting()) == (True, True, [])
    assert "Run this again on this machine with parcel 2" in capsys.readouterr().out
    assert steps(command("home", "collect", tmp_path / "back0")) == [(True, 0)] * 3  # an old return undoes nothing

    plain = Runner(Workplace(out=tmp_path / "plain", data=data), torch.device("cpu"))
    for spec, row in zip(home.specs, home.record()["runs"].values(), strict=True):
        assert plain.run(spec).detail.startswith(f"top-1 {row['top1']['final']:.1f},")
        assert outcome(home.runs / spec.path) == outcome(tmp_path / "plain" / spec.path)
    assert paper_record.RESULTS.read_bytes() == tracked


def test_a_run_whose_images_were_not_packed_never_trains(command, data):
    command("one", "pack", "--data", data, "--streams", 1)
    assert steps(command("one")) == [(True, 0), (False, 0), (False, 0)]
    with pytest.raises(UserError, match=r"images of cifar10-n4-m12-r4-consistent-8px .* are not here"):
        command("one")


@pytest.mark.parametrize(
    ("together", "options", "expected"),
    [(1.5, [], [8, 8]), (1.9, [], [14, 1]), (1.5, ["--budget", "30s"], [14, 1]), (1.5, ["--streams", 1], [15, 0])],
)
def test_two_streams_are_kept_only_if_they_gain(command, short_pieces, data, monkeypatch, together, options, expected):
    monkeypatch.setattr(paper_piece, "seconds_per_turn", lambda runs, turns: together if len(runs) > 1 else 1.0)
    assert [count for _, count in steps(command("one", "--data", data, *options))[:2]] == expected


def test_failed_tests_stop_it_unless_only_two_streams_fail(command, short_pieces, data, monkeypatch):
    monkeypatch.setattr(paper_piece, "passes_tests", lambda selection: False)
    with pytest.raises(TrainingError, match="GPU tests failed"):
        command("one", "--data", data)
    monkeypatch.setattr(paper_piece, "passes_tests", lambda selection: "not two_streams" in selection)
    assert steps(command("one", "--data", data))[:2] == [(False, 15), (False, 0)]


def test_the_gpu_tests_start_without_plugins():
    assert gpu.run_python([*gpu.PYTEST.split(), "--collect-only", *paper_piece.BRIEF_TESTS]) == 0


def test_a_return_that_is_cut_or_damaged_changes_nothing(command, short_pieces, data, tmp_path, monkeypatch):
    monkeypatch.setattr(parcels, "VOLUME_BYTES", 200_000)
    command("gpu", "--data", data, "--out", tmp_path / "back", "--streams", 1)
    volume = parcels.volumes_under(tmp_path / "back")[1]
    for spoil, message in ((lambda: volume.write_bytes(bytes(200_000)), "damaged"), (volume.unlink, "lacks some")):
        spoil()
        with pytest.raises(UserError, match=message):
            command("home", "collect", tmp_path / "back")
    assert not list((tmp_path / "home").rglob("*.pt"))


@pytest.mark.parametrize(
    ("method", "paper", "expected"),
    [
        ("acr", (85.0, 0.09), "yes, -1.50"),
        ("acr", (85.1, 0.09), "no, -1.60"),
        ("acr", (81.6, 0.19), "no, +1.90"),
        ("fixmatch", (62.5, 0.94), "yes, +1.80"),
        ("fixmatch", (62.4, 0.94), "no, +1.90"),
    ],
)
def test_the_verdict(method, paper, expected):
    assert paper_record.verdict({"final": 83.5, "median20": 64.3, "best": 85.0}, method, published(*paper)) == expected


def test_the_page_shows_the_results_file():
    page, results = paper_record.PAGE.read_text(encoding="utf-8"), json.loads(paper_record.RESULTS.read_bytes())
    assert paper_record.table(results) in page
    row = {"top1": {"final": 84.04, "median20": 84.2, "best": 84.9}, "device": "A card", "torch": "2"}
    results = {"runs": {"cifar10-n500-m4000-r100-reversed acr": row}, "machines": {"A card": {}}}
    page = paper_record.with_table(page, results)
    assert "| `acr`, reversed | 85.0 ± 0.09 | 84.0 | 84.2 | 84.9 | yes, -0.96 | A card, torch 2 |" in page
    assert (page.count("not run yet"), "This command has not run" in page) == (3, False)
