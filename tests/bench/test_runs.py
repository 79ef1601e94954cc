"""`tailwise bench` from the command line, on tiny images."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch
from tiny_backbone import tiny_resnet

from tailwise.bench import corpus, figures, inputs, sweep
from tailwise.bench.results import find_results
from tailwise.bench.scoring import Scorer
from tailwise.bench.table import grouped
from tailwise.cli.main import main
from tailwise.core.run_files import read_history
from tailwise.methods.registry import registered
from tailwise.predictors.storage import load_predictor

CELL = "colours-n12-m20-r4-reversed-8px"
TINY = ["--model", "wrn-10-1", "--steps", "10", "--set", "train.labeled_batch=8", "--set", "train.pool_batch=8"]
TINY += ["--set", "train.threshold=0.4", "--set", "bench.evaluations=2", "--device", "cpu"]
PLUGIN = """
import os
from tailwise.methods import Part, register

@register("moody")
class Moody(Part):
    refresh_every = 5

    def refresh(self, run):
        if os.environ.get("MOOD") == "raise":
            raise RuntimeError("in a mood")
        if os.environ.get("MOOD") == "die":
            os._exit(9)
"""


def bench(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["bench", *map(str, arguments)])
    return stop.value.code


@pytest.fixture
def run(colours, tmp_path):
    def run(*options, cell=CELL, method="acr", seeds=0, out=tmp_path / "runs", data=colours):
        pairs = zip(TINY[::2], TINY[1::2], strict=True)
        tiny = [word for pair in pairs if pair[0] == "--set" or pair[0] not in options for word in pair]
        return bench("run", cell, "--data", data, "--out", out, "--method", method, "--seeds", seeds, *tiny, *options)

    return run


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "moody.py").write_text(PLUGIN)
    yield tmp_path / "moody.py"
    registered().pop("moody", None)


@pytest.fixture(scope="module")
def finished(colours, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    cells = [CELL.replace("reversed", pool) for pool in ("consistent", "uniform", "reversed")]
    assert bench("run", *cells, "--data", colours, "--out", out, "--method", "daso,acr", "--seeds", 0, *TINY) == 0
    return out


def results(folder):
    (found,) = find_results([folder]).values()
    return found


def reference(finished):
    (folder,) = finished.glob(f"*/{CELL}/acr/seed0")
    return folder


def weights(folder):
    (path,) = folder.rglob("model.safetensors")
    return path.read_bytes()


def test_a_run_learns_and_its_figures_are_those_of_the_saved_model(run, colours, tmp_path):
    assert run("--steps", 40, method="supervised+la") == 0
    (result,) = results(tmp_path)
    test, predictor = corpus.load_corpus("colours", 8, colours).test, load_predictor(result.path, torch.device("cpu"))
    guesses = [predictor.classes[row.argmax()] for scored in predictor.scores(test) for row in scored.logits]
    assert result.score() == 100 * np.mean(np.array(guesses) == test.labels) > 90
    assert [entry["step"] for entry in result.evaluations] == [20, 40]


def test_finished_runs_are_skipped(run, finished, tmp_path, capsys):
    out = shutil.copytree(finished, tmp_path / "runs")
    before = (reference(out) / "model.safetensors").stat().st_mtime_ns
    assert run(method="fixmatch+acr,supervised") == 0
    assert "1 skipped, 1 done" in capsys.readouterr().err
    assert (reference(out) / "model.safetensors").stat().st_mtime_ns == before


def test_a_run_in_another_precision_is_never_skipped_silently(run, tmp_path, capsys):
    assert run("--set", "engine.precision=float32", method="supervised") == run(method="supervised") == 0
    assert run("--set", "engine.precision=bfloat16", method="supervised") == 2
    assert "was trained in float32" in capsys.readouterr().err


def test_a_cut_run_ends_like_an_unbroken_one(run, finished, tmp_path, monkeypatch):
    score, steps = Scorer.__call__, []

    def interrupting(self, trainer):
        steps.append(trainer.steps_done)
        if len(steps) == 7:
            raise KeyboardInterrupt
        return score(self, trainer)

    monkeypatch.setattr(Scorer, "__call__", interrupting)
    assert run("--set", "engine.checkpoint_seconds=0") != 0
    assert run() == 0
    assert steps == [*range(1, 8), *range(7, 11)]
    assert weights(tmp_path) == weights(reference(finished))
    logs = [
        [entry | {"seconds": 0} for entry in read_history(f)] for f in map(reference, (tmp_path / "runs", finished))
    ]
    assert logs[0] == logs[1]


def test_hidden_labels_never_steer_training(run, finished, tmp_path, monkeypatch):
    cut = corpus.Corpus.cut

    def scrambled(self, cell, seed):
        dataset, rows = cut(self, cell, seed)
        dataset.pool.labels.reverse()
        return corpus.Cut(dataclasses.replace(dataset, val_labels=dataset.val_labels[::-1]), rows)

    monkeypatch.setattr(corpus.Corpus, "cut", scrambled)
    assert run() == 0
    assert weights(tmp_path) == weights(reference(finished))
    assert (
        read_history(reference(tmp_path / "runs"))[-1]["final_top1"]
        < read_history(reference(finished))[-1]["final_top1"]
    )


def test_split_and_training_seeds_are_separate(run, finished, tmp_path):
    assert run("--split-seed", 0, seeds=1, out=tmp_path / "fixed") == run(seeds=1, out=tmp_path / "own") == 0
    folders = [reference(finished), results(tmp_path / "fixed")[0].path, results(tmp_path / "own")[0].path]
    first, fixed, own = (np.load(folder / "split.npz")["labeled"].tolist() for folder in folders)
    assert first == fixed != own
    assert np.bincount(np.array(first) // 32).tolist() == [12, 7, 4, 3]
    assert len(set(map(weights, folders))) == 3


def test_a_failed_run_is_shown_and_tried_again(run, plugin, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MOOD", "raise")
    assert run("--plugin", plugin, method="moody,supervised") == 1
    assert bench("table", tmp_path) == 0
    printed = capsys.readouterr()
    assert "1 failed, 1 done" in printed.err
    assert "supervised+moody, seed 0 failed: RuntimeError: in a mood" in printed.out
    monkeypatch.delenv("MOOD")
    assert run("--plugin", plugin, method="moody,supervised") == 0
    assert [(result.finished, result.failure) for result in results(tmp_path)] == [(True, None)] * 2


def test_an_edited_plugin_or_other_data_is_never_skipped_silently(run, plugin, colours, tmp_path, capsys):
    assert run("--plugin", plugin, method="moody") == 0
    plugin.write_text(PLUGIN.replace("= 5", "= 50"))
    assert run("--plugin", plugin, method="moody") == 2
    assert "the plugin of moody: was" in capsys.readouterr().err
    assert run("--plugin", plugin, "--fresh", method="moody") == 0
    other = shutil.copytree(colours, tmp_path / "other")
    (other / "red" / "00.png").unlink()
    assert run("--plugin", plugin, method="moody", data=other) == 2
    assert "data: was 128 training" in capsys.readouterr().err


def test_workers_give_the_same_result_and_one_that_dies_costs_one_run(run, finished, plugin, tmp_path, monkeypatch):
    monkeypatch.setenv("MOOD", "die")
    monkeypatch.setattr(torch, "get_num_threads", lambda threads=torch.get_num_threads(): 2 * threads)  # noqa: B008
    assert run("--plugin", plugin, "--jobs", 2, method="moody,acr") == 1
    assert [result.failure for result in results(tmp_path)] == [None, "Its process was killed."]
    assert weights(tmp_path) == weights(reference(finished))


def test_runs_are_spread_over_the_gpus_present(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    for (device, jobs), expected in {
        ("auto", None): [0, 1, 2],
        ("auto", 4): [0, 1, 2, 0],
        ("cuda:2,cuda:0", None): [2, 0],
    }.items():
        assert [slot.index for slot in sweep.slots(device, jobs)] == expected


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ([], {"method": "acr,nonsense"}, "Unknown method 'nonsense'"),
        ([], {"method": "acr+abc"}, "cannot be combined"),
        ([], {"cell": "colours-n30-m20-r4"}, "has 32 images, but this split needs 30 labeled and 20"),
        (["--set", "acr.tua=1"], {}, "Did you mean acr.tau"),
        ([], {"method": "tailwind"}, "as in --mode probe"),
        (["--model", "vgg"], {}, "Unknown network"),
        (["--recipe", "mine"], {}, "--recipe must be"),
    ],
)
def test_bad_options_stop_before_any_run(run, tmp_path, capsys, options, arguments, message):
    assert run(*options, **arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


def test_tensorboard_mirrors_the_log(run, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    for _ in ("trained", "skipped"):
        assert run("--tensorboard") == 0
        (result,) = results(tmp_path)
        mirrored = events.EventAccumulator(str(result.path / "tensorboard")).Reload().Scalars("loss")
        assert [event.value for event in mirrored] == pytest.approx([entry["loss"] for entry in result.history])


def test_figures_draw_the_runs_own_numbers(finished):
    groups = grouped(results(finished))
    daso, acr = (runs[0] for (cell, _), runs in groups.items() if cell.pool == "reversed")
    bars = figures.pseudo_label_gains(groups, ["acr"], "fixmatch+daso").axes[2].patches
    gain = np.subtract(*(each.record["summary"]["pseudo_labels"]["f1"] for each in (acr, daso)))
    assert gain.any()
    assert [bar.get_height() for bar in bars] == pytest.approx(100 * gain)
    (axis,) = figures.pool_ratios(groups, ["acr"]).axes
    assert [label.get_text() for label in axis.get_xticklabels()] == ["4", "1", "1/4"]
    assert axis.lines[0].get_ydata()[-1] == acr.score()
    assert list(figures.distances(groups).axes[-1].lines[0].get_ydata()) == [entry["tau"] for entry in acr.history]


def test_the_commands_write_their_files(finished, tmp_path, capsys):
    assert bench("figures", finished, "--out", tmp_path, "--format", "svg", "--method", "acr") == 0
    assert sorted(path.name[:7] for path in tmp_path.glob("*.svg")) == ["figure1", "figure3", "figure4", "figure5"]
    assert bench("table", finished, "--out", tmp_path / "table.tex") == 0
    assert (tmp_path / "table.tex").read_text(encoding="utf-8").count(" & acr & ") == 3
    assert bench("list") == 0
    assert "stl10-n450-r20\n    fixmatch                    64.0 +/- 2.27" in capsys.readouterr().out
    assert json.loads((reference(finished) / "run.json").read_text())["summary"]["pool_mix"][-1] == 20 / 44


def test_cached_features(colours, tmp_path):
    backbone = tiny_resnet(tmp_path)
    options = ["--data", colours, "--out", tmp_path, "--mode", "probe", "--model", backbone, "--img-size", 32]
    options += ["--steps", 40, "--seeds", 0, "--device", "cpu", "--set", "bench.evaluations=1"]
    embedder = inputs._embedder(str(backbone), 32, torch.device("cpu"), inputs.EMPTY)
    for method in ("supervised", "acr", "tailwind"):
        assert bench("run", CELL, "--method", method, *options) == 0
        assert embedder.computed == 26 + 44 + 32  # each image once, whatever the number of runs
    assert [result.score() > 90 for result in results(tmp_path)] == [True] * 3
    assert results(tmp_path)[0].record["settings"]["acr.tau"] == 1


def test_tables_and_figures_replace_only_their_own_files(finished, tmp_path):
    table = ["table", finished, "--out", tmp_path / "table.md"]
    figures = ["figures", finished, "--out", tmp_path, "--format", "svg", "--method", "acr"]
    for command, pattern in ((table, "*.md"), (figures, "*.svg")):
        assert (bench(*command), bench(*command)) == (0, 0)
        edited = max(tmp_path.glob(pattern))
        edited.write_text("my edits")
        assert (bench(*command), edited.read_text()) == (2, "my edits")
        assert (bench(*command, "--force"), edited.read_text() == "my edits") == (0, False)


@pytest.mark.parametrize("record", [{"version": 1}, {"version": 1, "environment": {"tailwise": "0.1.0"}}])
def test_fresh_discards_only_runs_of_bench(colours, tmp_path, capsys, record):
    command = ["run", CELL, "--data", colours, "--out", tmp_path, "--method", "acr", "--seeds", 0, *TINY]
    assert bench(*command, "--dry-run") == 0
    folder = tmp_path / capsys.readouterr().out.strip()
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "model.json").write_text("theirs")
    assert (bench(*command, "--fresh"), (folder / "model.json").read_text()) == (2, "theirs")


@pytest.mark.parametrize(("rate", "is_told"), [(0, True), (0.03, False)])
def test_a_run_that_has_not_learned_says_so(run, capsys, rate, is_told):
    assert run("--steps", 40, "--set", f"train.rate={rate}", method="la") == 0
    assert ("has collapsed" in "".join(capsys.readouterr())) == is_told
