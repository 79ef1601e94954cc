"""`bench` from Python and from a file: grids, validation, tuning and the dry run."""

import json
import runpy
import shutil

import numpy as np
import pytest
import torch
from tiny_backbone import tiny_backbone

import tailwise
from tailwise.bench import corpus, forecast
from tailwise.bench.cells import parse_cell
from tailwise.bench.results import find_results
from tailwise.cli.main import main
from tailwise.data.catalog import Catalog
from tailwise.learners import tuned
from tailwise.methods.registry import registered

CELL = "colours-n12-m16-r4-reversed-8px"
SMALL = {"train.labeled_batch": 8, "train.pool_batch": 8, "bench.evaluations": 1}
SCRIPT = """
from tailwise.methods import Part, register

@register("shrink")
class Shrink(Part):
    def losses(self, step):
        return {"shrink": WEIGHT * step.features.labeled.square().mean()}
"""


@pytest.fixture
def run(colours, tmp_path):
    def run(cells=CELL, **options):
        usual = {"data": colours, "out": tmp_path / "runs", "method": "supervised", "seeds": 0, "device": "cpu"}
        return tailwise.bench.run(cells, **usual | {"model": "wrn-10-1", "steps": 4, "set": SMALL} | options)

    return run


def dry_run(*cells, **options):
    lines = []
    runs = tailwise.bench.run(cells, **{"device": "cpu", "dry_run": True, "say": lines.append} | options)
    return "\n".join(lines), runs.folders


def results(runs):
    (found,) = find_results(runs.folders).values()
    return found


def test_a_grid_makes_rows_of_one_table(run):
    runs = run(method="supervised,la", grid={"la.tau": [10, 2], "train.rate": "0.1,0"})
    frame = runs.frame()
    assert frame[["method", "train.rate", "la.tau"]].fillna(-1).to_numpy().tolist() == [
        *(["supervised", rate, -1] for rate in (0, 0.1)),
        *(["supervised+la", rate, tau] for tau in (2, 10) for rate in (0, 0.1)),
    ]
    assert len({(folder / "model.safetensors").read_bytes() for folder in frame[frame["train.rate"] > 0].folder}) == 3
    table = runs.table(grid="final")
    assert table.count("**From scratch") == 1
    assert f"| supervised+la la.tau=10 train.rate=0.1 | {frame.top1.iloc[-1]:.1f} |" in table


def test_a_grid_finds_the_runs_that_set_made():
    _, (alone,) = dry_run("cifar10", method="acr", seeds=0, set={"acr.tau": 1})
    assert alone in dry_run("cifar10", method="acr", seeds=0, grid="acr.tau=1,2")[1]


def test_a_grid_over_steps_chooses_each_ones_network():
    text, _ = dry_run("cifar10", method="la", recipe="fast", grid={"train.steps": [100, 5000]})
    assert ("train.steps=100: quick-6-32" in text, "train.steps=5000: quick-6-64" in text) == (True, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": "acr.tau=1,"}, "lacks a value"),
        ({"grid": {"acr.tau": []}}, "lacks a value"),
        ({"grid": "acr.tau=1,x"}, "must be a number, not 'x'"),
        ({"grid": "acr.tua=1,2"}, "Did you mean acr.tau"),
        ({"grid": "acr.tau=1,2", "set": "acr.tau=1"}, "also given one value"),
        ({"grid": "train.steps=1,2", "steps": 3}, "also given one value"),
        ({"grid": "engine.precision=float32,bfloat16"}, "cannot vary"),
        ({"steps": 0}, "at least 1"),
        ({"jobs": 0}, "--jobs must be"),
        ({"mode": "tune", "recipe": "fast"}, "--recipe is for --mode scratch"),
        ({"model": "vgg"}, "Unknown network"),
        ({"device": "cuda:99"}, "no cuda:99 device"),
        ({"data": "absent"}, "no file or folder"),
        ({"out": f"{__file__}/runs"}, "inside a file"),
        ({"cell": "cifar10-n1500"}, "has 5000 images, but this split needs 1500 labeled and 4000"),
        ({"cell": "cifar10-n1000", "validation": True}, "has 4500 images.*has set a tenth of them aside"),
        ({"cell": "cifar10-8px", "recipe": "fast"}, "needs an --img-size"),
        ({"cell": "imagenet127"}, "cannot be downloaded"),
    ],
)
def test_a_dry_run_refuses_what_cannot_run(options, message):
    options = dict(options)
    with pytest.raises(tailwise.UserError, match=message):
        dry_run(options.pop("cell", "cifar10"), method="acr", **options)


def test_a_dry_run_works_out_the_papers_run(monkeypatch):
    monkeypatch.setattr(forecast, "nominal_flops", lambda *_, **__: 85e12)  # 330 GFLOP in the H100's 3.88 ms
    text, folders = dry_run("cifar10-reversed", method="acr")
    assert "acr: wrn-28-2 with 1,466,128 parameters at 32 pixels; the ACR recipe: 250,000 steps of 64 labeled" in text
    assert ("About 17 minutes a run" in text, "About 50 minutes in all" in text) == (True, True)  # with evaluations
    assert not any(folder.exists() for folder in folders)
    assert "295,000 steps" in dry_run("cifar10", method="darp+crt")[0]  # 16% to estimate, and 2% for the head


def test_a_dry_run_sees_earlier_work_and_keeps_it(run, colours, tmp_path):
    (folder,), lines = run().folders, []
    run(seeds=[0, 1], dry_run=True, say=lines.append)
    run(dry_run=True, fresh=True)
    assert "1 of 2 finished" in lines[1]
    other = shutil.copytree(colours, tmp_path / "other")
    (other / "red" / "00.png").unlink()
    with pytest.raises(tailwise.UserError, match="data: was 128 training"):
        run(dry_run=True, data=other)
    assert (folder / "model.safetensors").exists()


def test_validation_never_reads_the_test_set(run, colours, monkeypatch):
    whole = corpus.load_corpus("colours", 8, colours)
    test, aside, read = set(whole.test.names), set(whole.for_validation.test.names), []
    monkeypatch.setattr("tailwise.bench.runner.Runner.__init__.__defaults__", (lambda *_: whole,))
    plain_read = Catalog.read
    monkeypatch.setattr(Catalog, "read", lambda self, row: read.append(self.names[row]) or plain_read(self, row))
    runs = run(validation=True, steps=40)
    (result,), split = results(runs), np.load(runs.folders[0] / "split.npz")
    trained = {whole.train.names[row] for part in split.values() for row in part}
    assert aside | trained <= set(read) and not test & set(read) and not aside & trained
    assert sum(result.record["summary"]["test_counts"]) == len(aside) == 13
    assert "Percent on the validation set" in runs.table() and "best on test" not in runs.table()
    assert runs.folders != run(steps=40, dry_run=True).folders


def test_validation_keeps_groups_whole_and_the_same_classes_rare():
    sizes = {"a": 40, "b": 40, "c": 40}
    labels = [name for name, size in sizes.items() for _ in range(size)]
    groups = [f"a{row // 8}" if row < 40 else f"b{row // 2}" if row < 80 else "" for row in range(120)]
    train = Catalog.of(None, range(120), "", labels=labels, groups=groups)
    part = corpus.Corpus(list(sizes), train, train, Catalog()).for_validation
    assert not set(part.train.groups) & set(part.test.groups) - {""}
    assert np.bincount(part.labels).argmin() == 0
    assert np.bincount(part.cut(parse_cell("own-n8-m8-r4"), 0).dataset.labels).tolist() == [8, 4, 2]


def test_every_cell_of_the_paper_fits_beside_its_validation_set():
    assert np.bincount(corpus.Outline.of("cifar10").for_validation.labels).tolist() == [4500] * 10
    assert len(dry_run("table1", "table2", "table3", method="supervised", seeds=0, validation=True)[1]) == 20


def test_mean_recall_leads_on_an_imbalanced_test_set(run, colours, tmp_path):
    skewed, lines = shutil.copytree(colours, tmp_path / "skewed"), []
    for path in sorted((skewed / "yellow").iterdir())[:20]:
        path.unlink()
    runs = run("colours-n8-m8-r4-8px", data=skewed, set=SMALL | {"train.rate": 0}, say=lines.append)
    (result,) = results(runs)
    assert result.score() != result.score(metric="recall")
    assert f"done. mean recall {result.score(metric='recall'):.1f}, top-1" in lines[1]
    assert "| runs | mean recall, final |" in runs.table()
    assert f"| supervised | {result.score(metric='recall'):.1f} |" in runs.table(grid="final")
    assert f"| supervised | {result.score():.1f} |" in runs.table(grid="final", metric="top1")


def test_a_file_gives_options_and_typed_ones_win(colours, tmp_path, capsys):
    shutil.copytree(colours, tmp_path / "study" / "images")
    file = tmp_path / "study" / "bench.toml"
    file.write_text(
        f'cells = "{CELL}"\nmethod = ["la"]\nseeds = [3, 4]\ndata = "images"\nout = "runs"\nvalidation = true\n'
        'model = "wrn-10-1"\nsteps = 4\n[train]\nrate = 0.5\n[grid]\nla.tau = [1, 2]\n'
    )

    def folders(*words):
        with pytest.raises(SystemExit) as stop:
            main(["bench", "run", "--config", str(file), "--dry-run", *words])
        printed = capsys.readouterr()
        assert stop.value.code == 0, printed.err
        assert all(line.startswith(str(file.with_name("runs"))) for line in printed.out.split())
        return [line.split("supervised+la,")[1] for line in printed.out.split()], printed.err

    found, said = folders()
    assert found == ["la.tau=1/seed3", "la.tau=2/seed3", "la.tau=1/seed4", "la.tau=2/seed4"]
    assert "scored on validation images" in said and "sgd at 0.5" in said
    found, said = folders("--seeds", "0", "--set", "la.tau=3", "--no-validation")
    assert (found, "validation" in said) == (["la.tau=3/seed0"], False)
    assert folders("--seeds", "0", "--grid", "train.rate=1,2")[0] == ["train.rate=1/seed0", "train.rate=2/seed0"]
    file.write_text("fresh = true")
    with pytest.raises(tailwise.UserError, match="'fresh', which is no option"):
        tailwise.bench.run(CELL, config=file)


@pytest.fixture
def define(tmp_path):
    """Registers a method from the calling program."""

    def define(weight, rest=""):
        path = tmp_path / f"script{len(list(tmp_path.glob('script*')))}.py"
        path.write_text(SCRIPT.replace("WEIGHT", str(weight)) + rest)
        runpy.run_path(str(path), run_name="__main__")
        return path

    yield define
    registered().pop("shrink", None)


def test_a_method_of_the_calling_program_is_known_by_its_own_source(run, define):
    define(1)
    assert "loss_shrink" in results(run(method="shrink"))[0].history[-1]
    define(1, "more = 'code'")
    run(method="shrink")
    with pytest.raises(tailwise.UserError, match="cannot load shrink"):
        run(method="shrink", seeds="1,2", jobs=2)
    define(2)
    with pytest.raises(tailwise.UserError, match="1 refused"):
        run(method="shrink")


def test_tuning_trains_the_backbone_with_a_loss_on_features(run, define, tmp_path, monkeypatch):
    define(100)
    teachers, fit = [], tuned.TunedLearner.fit
    monkeypatch.setattr(tuned.TunedLearner, "fit", lambda *given: teachers.append(given[-1]) or fit(*given))
    options = {"mode": "tune", "model": tiny_backbone(tmp_path / "vit"), "img_size": 28, "steps": 8}
    options |= {"method": "supervised,shrink,acr,tailwind", "set": SMALL | {"train.rate": 0.01}}
    runs = run(**options)
    plain, shrunk, *_ = (np.load(folder / "test-features.npz")["features"] for folder in runs.folders)
    assert not np.allclose(np.abs(plain), np.abs(shrunk), atol=1e-3)
    assert [teacher.uses_pool for teacher in teachers] == [False, False, False, True]
    assert (runs.frame().set_index("method").top1[["supervised", "acr", "tailwind"]] > 90).all()
    assert "Tuning the pretrained" in runs.table()
    assert "pseudo_labels" in json.loads((runs.folders[2] / "run.json").read_text())["summary"]
    lines = []
    run(**options, seeds=1, dry_run=True, say=lines.append)
    assert "the tuning recipe: 8 steps of 8 labeled images, adamw at 0.01" in lines[1]


def test_a_dry_run_refuses_that_loss_on_cached_features(run, define, tmp_path):
    define(1)
    options, lines = {"mode": "probe", "model": tiny_backbone(tmp_path / "vit"), "img_size": 28, "dry_run": True}, []
    run(**options, method="daso,tailwind", say=lines.append)
    assert "its own solver" in lines[2] and "not in the cache" in lines[3]
    with pytest.raises(tailwise.UserError, match="Use --mode tune"):
        run(**options, method="shrink")


@pytest.mark.parametrize("method", ["acr", "tailwind"])
def test_hidden_labels_never_steer_tuning(run, tmp_path, monkeypatch, method):
    options = {"mode": "tune", "model": tiny_backbone(tmp_path / "vit"), "img_size": 28, "method": method}
    first, cut = run(**options), corpus.Corpus.cut

    def scrambled(self, cell, seed):
        found = cut(self, cell, seed)
        found.dataset.pool.labels.reverse()
        found.dataset.val_labels[:] = found.dataset.val_labels[::-1].copy()
        return found

    monkeypatch.setattr(corpus.Corpus, "cut", scrambled)
    second = run(**options, out=tmp_path / "scrambled")
    features = [torch.tensor(np.load(runs.folders[0] / "test-features.npz")["features"]) for runs in (first, second)]
    assert torch.equal(*features)
    assert second.frame().top1[0] < 10 < 90 < first.frame().top1[0]
