import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from pictures import COLOURS, colour_folders, encoded, noisy, put
from PIL import Image
from tiny_backbone import tiny_backbone

import tailwise
from tailwise.cli.main import main
from tailwise.core.errors import TrainingError, UserError
from tailwise.predictors import export, scoring

QUICK = {"mode": "scratch", "method": "la", "model": "wrn-10-1", "img_size": 8, "steps": 40}
POOL = {"red": 10, "green": 30, "blue": 60}


@pytest.fixture(scope="module", params=["probe", "scratch"])
def options(request, tmp_path_factory):
    if request.param == "scratch":
        return QUICK
    return {"model": tiny_backbone(tmp_path_factory.mktemp("backbone")), "img_size": 28}


@pytest.fixture(scope="module")
def place(tmp_path_factory, options):
    """A run that has been moved, and whose labeled images are gone."""
    root = tmp_path_factory.mktemp("answers")
    labeled = colour_folders(root / "labeled", {"red": 20, "green": 8, "blue": 4})
    val = colour_folders(root / "val", dict.fromkeys(POOL, 8), seed=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILWISE_CACHE", str(root / "cache"))
        tailwise.fit(labeled, colour_folders(root / "pool", POOL, seed=1), val=val, out=root / "first", **options)
    (root / "first").rename(root / "run")
    shutil.rmtree(labeled)
    shutil.rmtree(val)
    return root


@pytest.fixture(scope="module")
def model(place):
    return tailwise.load(place / "run", "cpu")


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_predict_gives_each_file_a_row_and_flags_the_unfamiliar(place, model, tmp_path):
    images = shutil.copytree(place / "pool", tmp_path / "images")
    put(images / "cut.png", encoded(noisy(0))[:60])
    put(images / "odd.png", encoded(noisy(0, COLOURS["yellow"])))
    assert command("predict", model.run, images, "--out", tmp_path / "out.csv") == 0
    table = {row["path"].removeprefix("images/"): row for row in rows(tmp_path / "out.csv")}
    cut, odd = table.pop("cut.png"), table.pop("odd.png")
    assert (cut["label"], bool(cut["error"]), odd["unfamiliar"]) == ("", True, "true")
    assert all(path.startswith(row["label"]) for path, row in table.items()) and len(table) == 100
    assert sum(row["unfamiliar"] == "true" for row in table.values()) < 15
    confidences = [float(row["confidence"]) for row in table.values()]
    assert confidences == pytest.approx(model.predict_proba(place / "pool").max(1), abs=1e-4)
    assert command("predict", model.run, images, "--out", tmp_path / "out.csv", "--strict") == 2
    with pytest.raises(UserError, match=r"cut\.png"):
        model.predict(images)


def test_priors_reweight_the_probabilities(place, model):
    balanced = model.predict_proba(place / "pool")
    for prior, mix in [({"red": 1, "green": 0, "blue": 3}, [3, 0, 1]), ("pool", [60, 30, 10])]:
        expected = balanced * mix / (balanced @ mix)[:, None]
        found, exact = model.predict_proba(place / "pool", prior), balanced @ mix > 1e-9  # tiny ones are floored
        assert found[exact] == pytest.approx(expected[exact], rel=0.25, abs=1e-6)
        assert not found[:, np.equal(mix, 0)].any()


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("even", "balanced or pool"),
        ({"red": 1}, "no share for 'blue', 'green'"),
        ({"Red": 1}, "names 'Red'"),
        (dict.fromkeys(POOL, 0), "not all zero"),
        (dict.fromkeys(POOL, "half"), "numbers"),
    ],
)
def test_bad_priors_are_named(model, prior, message):
    with pytest.raises(UserError, match=message):
        model.predict_proba(noisy(0), prior)


def test_count_counts_copies_once_and_works_from_disk(place, model, tmp_path, monkeypatch):
    images = shutil.copytree(place / "pool", tmp_path / "images")
    shutil.copytree(images / "red", images / "red again")
    monkeypatch.setattr(scoring, "MEMORY_CELLS", 0)
    assert command("count", model.run, images, "--out", tmp_path / "counts.csv") == 0
    table = pandas.read_csv(tmp_path / "counts.csv")
    assert list(table) == [
        "class",
        "share",
        "low",
        "high",
        "count",
        "predicted",
        "unfamiliar",
        "count_low",
        "count_high",
    ]
    assert table["predicted"].tolist() == [60, 30, 20]
    assert table["count"].tolist() == pytest.approx([60, 30, 10], abs=3)
    assert (table["low"] <= [0.6, 0.3, 0.1]).all() and (table["high"] >= [0.6, 0.3, 0.1]).all()


def test_count_by_folder_and_by_group(place, model, tmp_path):
    table = model.count(place / "pool", by="folder")
    assert table[table["share"] > 0.8][["folder", "class"]].to_numpy().tolist() == [[name] * 2 for name in sorted(POOL)]
    lines = [f"{path},site {path.parent.name[0]}" for path in (place / "pool").glob("*/*")]
    grouped = model.count(put(tmp_path / "t.csv", "\n".join(["path,group", *lines]).encode()), by="group")
    assert grouped["group"].unique().tolist() == ["site b", "site g", "site r"]
    assert grouped["share"].tolist() == pytest.approx(table["share"].tolist(), abs=0.01)
    for by, out, message in [("week", None, "folder:DEPTH"), (None, tmp_path / "t.csv", "table of images itself")]:
        with pytest.raises(UserError, match=message):
            model.count(tmp_path / "t.csv", by, out)


def test_the_labeling_loop_repeats_nothing_and_loses_nothing(place, model, options, tmp_path):
    sheet = tmp_path / "round 1" / "next.csv"
    assert command("suggest", model.run, place / "pool", "-n", 12, "--out", sheet) == 0
    table = pandas.read_csv(sheet, keep_default_na=False)
    assert list(table) == ["path", "label", "guess", "reason"]
    assert set(table["label"]) == {""} and all(table["reason"]) and table["path"].nunique() == 12
    table["label"] = ["", "", "teal", *table["guess"][3:]]
    table.to_csv(sheet, index=False)
    assert command("suggest", model.run, place / "pool", "--out", sheet) == 2
    labeled = colour_folders(tmp_path / "labeled", dict.fromkeys(POOL, 4))
    second = tailwise.fit([labeled, sheet], place / "pool", out=tmp_path / "run", **options)
    assert list(second.classes_) == ["blue", "green", "red", "teal"]
    again = second.suggest(place / "pool", 500, sheet.with_name("more.csv"))
    assert len(again) == 88 and not set(again["path"]) & set(table["path"])
    assert sum(row["tested"] for row in second.report(json=True)["recalls"]) <= 12  # no suggested label measures it


def test_the_report_is_written_again_without_the_images(model):
    first = (model.run / "report.html").read_bytes()
    (model.run / "report.html").unlink()
    assert command("report", model.run) == 0
    assert (model.run / "report.html").read_bytes() == first
    assert b"Measured on 24 validation images" in first and first.count(b"data:image/jpeg") > 18


@pytest.mark.parametrize(("name", "verb"), [("evidence.npz", "count"), ("findings.json", "report")])
def test_a_damaged_run_is_named(place, tmp_path, capsys, name, verb):
    run = shutil.copytree(place / "run", tmp_path / "run")
    (run / name).write_bytes((run / name).read_bytes()[:2000])
    assert command(verb, run, *([place / "pool", "--out", tmp_path / "x.csv"] if verb == "count" else [])) == 2
    assert name in capsys.readouterr().err


def test_the_documented_onnx_example_agrees_with_the_model(model, tmp_path):
    pytest.importorskip("onnxscript")
    assert command("export", model.run, "--out", tmp_path / "model.onnx") == 0
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    exif, paths = Image.Exif(), []
    for turn, shape in [(1, (20, 90)), (6, (700, 1100)), (3, (64, 31))]:
        exif[0x0112] = turn
        picture = noisy(turn, COLOURS["red"], shape)
        picture[:, : shape[1] // 2] = COLOURS["blue"]  # a close call, where any slip in preprocessing shows
        paths.append(put(tmp_path / f"{turn}.jpg", encoded(picture, "JPEG", exif=exif)))
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
    example = re.search("```python\n(.*?)```", page, re.DOTALL)[1] + "assert 'torch' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", example, tmp_path / "model.onnx", *paths], text=True)
    _, labels, confidences = zip(*(line.split("\t") for line in output.splitlines()), strict=True)
    assert list(labels) == list(model.predict(paths))
    assert np.array(confidences, float) == pytest.approx(model.predict_proba(paths).max(1), abs=0.02)


def test_an_export_that_disagrees_is_not_written(model, tmp_path, monkeypatch):
    pytest.importorskip("onnxscript")
    convert = export._convert
    wrong = export._Probabilities(model.saved.predictor.network, 50).eval()
    monkeypatch.setattr(export, "_convert", lambda _, example: convert(wrong, example))
    with pytest.raises(TrainingError, match="not written"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_the_model_files_alone_calibrate_and_flag_but_cannot_count(place, model, options, tmp_path, capsys):
    for name in ("model.json", "model.safetensors"):
        shutil.copy(model.run / name, tmp_path)
    images = colour_folders(tmp_path / "images", {"red": 10, "yellow": 3}, seed=3)
    for run, out in ((tmp_path, "alone.csv"), (model.run, "whole.csv")):
        assert command("predict", run, images, "--out", tmp_path / out) == 0
    table = rows(tmp_path / "alone.csv")
    assert table == rows(tmp_path / "whole.csv")
    flags = [row["unfamiliar"] for row in table]
    assert flags[:10].count("false") >= 8 and flags[10:] == ["true"] * 3
    alone = tailwise.load(tmp_path, "cpu")
    temperature, alone.saved.predictor.temperature = alone.saved.predictor.temperature, 1.0
    cooled = alone.predict_proba(images) ** (1 / temperature)
    assert temperature != 1 or options is not QUICK  # the probe is too sure of these colours for its labels to move it
    assert [float(row["confidence"]) for row in table] == pytest.approx(cooled.max(1) / cooled.sum(1), abs=1e-4)
    assert command("count", tmp_path, place / "pool", "--out", tmp_path / "counts.csv") == 2
    assert "lacks evidence.npz" in capsys.readouterr().err
