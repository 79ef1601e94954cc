import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from toy import CLASSES, QUICK_FIT, colours, write_folders

import tailwise
from tailwise.cli.main import main


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write_folders(tmp_path_factory.mktemp("Grüße und Leerzeichen"))
    tailwise.fit(root / "labeled", unlabeled=root / "pool", val=root / "test", out=root / "run", **QUICK_FIT)
    return root


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capsys.readouterr()


def test_the_folder_records_the_run(root):
    record = json.loads((root / "run" / "run.json").read_text())
    assert (record["plan"]["method"], record["settings"]["acr.tau"], record["settings"]["train.steps"]) == (
        "acr",
        2,
        40,
    )
    assert record["finished"] and record["environment"]["tailwise"] == tailwise.__version__
    last = json.loads((root / "run" / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["step"] == 40 and last["val_balanced_accuracy"] > 0.9


def test_the_two_model_files_are_all_that_prediction_needs(root, tmp_path):
    for name in ("model.json", "model.safetensors"):
        shutil.copy(root / "run" / name, tmp_path)
    model = tailwise.load(tmp_path)
    images, labels = colours([3, 3, 3], 7)
    assert list(model.classes_) == sorted(CLASSES)
    assert list(model.predict(list(images))) == [CLASSES[label] for label in labels]
    np.testing.assert_allclose(model.predict_proba(list(images)).sum(1), 1, rtol=1e-5)


def test_eval_prints_one_json_object(root, capsys):
    status, printed, _ = run(capsys, "eval", root / "run", root / "test", "--json")
    result = json.loads(printed)
    assert status == 0 and min(result["balanced_accuracy"], result["accuracy"], result["macro_f1"]) > 0.9
    assert {name: scored["support"] for name, scored in result["per_class"].items()} == dict.fromkeys(CLASSES, 5)


def test_an_existing_run_is_never_overwritten(root, capsys):
    before = {path.name: path.read_bytes() for path in (root / "run").iterdir()}
    status, _, message = run(capsys, "fit", root / "labeled", "--mode", "scratch", "--out", root / "run")
    assert status == 2 and "already holds a run" in message
    with pytest.raises(tailwise.UserError, match="seed: was 0, is now 1"):
        tailwise.fit(
            root / "labeled", root / "pool", val=root / "test", out=root / "run", resume=True, seed=1, **QUICK_FIT
        )
    assert before == {path.name: path.read_bytes() for path in (root / "run").iterdir()}
    with pytest.raises(tailwise.UserError, match="holds other files"):
        tailwise.fit(root / "labeled", out=root / "pool", **QUICK_FIT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method acr", "--unlabeled"),
        ("--method acrr", "Unknown method"),
        ("--model wrn-27-2", "depth"),
        ("--recipe quick", "--recipe must be"),
        ("--set acr.tau=1", "no setting"),
        ("--steps 0", "--steps"),
        ("--img-size 8", "--img-size of 9"),
        ("--time-limit soon", "time limit"),
        ("--device tpu", "Unknown device"),
        ("--plugin missing.py", "missing.py"),
    ],
)
def test_bad_options_get_one_message_and_leave_nothing(root, tmp_path, capsys, options, message):
    out = tmp_path / "run"
    status, printed, error = run(capsys, "fit", root / "labeled", "--mode", "scratch", "--out", out, *options.split())
    assert (status, printed, out.exists()) == (2, "", False)
    assert message in error.splitlines()[-1] and "Traceback" not in error


@pytest.mark.parametrize("method", ["acr", "quota"])
def test_two_classes_with_one_label_each(tmp_path, method):
    images, labels = colours([9, 9], 0)
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = tmp_path / (f"labeled/{'ba'[label]}" if row % 9 == 0 else "pool")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row}.png")
    settings = QUICK_FIT["set"] | ({"quota.least_steps": 0} if method == "quota" else {})
    options = QUICK_FIT | {"method": method, "set": settings}
    model = tailwise.fit(tmp_path / "labeled", tmp_path / "pool", out=tmp_path / "run", **options)
    assert "".join(model.predict(list(colours([3, 3], 1)[0]))) == "bbbaaa"


def test_the_demo_shows_the_three_methods_side_by_side(tmp_path, capsys, monkeypatch):
    from tailwise.api import demo

    monkeypatch.setattr(demo, "STEPS", 60)
    status, printed, _ = run(capsys, "demo", "--out", tmp_path / "run")
    rows = {line[:15].strip(): line.split()[-1] for line in printed.splitlines() if line.endswith("%")}
    assert status == 0 and {"labels only", "FixMatch", "ACR"} <= rows.keys()
    assert float(rows["labels only"][:-1]) > 30 and (tmp_path / "run" / "report.html").exists()
    assert json.loads((tmp_path / "run" / "run.json").read_text())["summary"]["method"] == "quota"


@pytest.mark.parametrize("command", ["predict", "count", "suggest"])
def test_an_output_name_may_start_with_a_tilde(root, capsys, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(capsys, command, root / "run", root / "pool", "--out", "~answer.csv")[0] == 0
    assert (tmp_path / "~answer.csv").is_file()


def test_a_very_short_limit_has_no_trial_and_its_overrun_is_told(root, tmp_path, monkeypatch, caplog):
    clock = itertools.count(step=3.0)
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    tailwise.fit(root / "labeled", root / "pool", out=tmp_path, mode="scratch", img_size=16, time_limit="5s")
    assert json.loads((tmp_path / "run.json").read_text())["plan"]["trial_share"] == 0
    assert "though its limit was 5 s" in caplog.text
