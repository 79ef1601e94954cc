"""Run folders from elsewhere: from an earlier release, from a later one, damaged, or made to run code."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import COLOURS, noisy

import tailwise as package

# A folder for each format version and kind of network. Add to them when a format changes, and never regenerate them.
SAVED = sorted(path.parent for path in Path(__file__).parent.glob("saved/*/model.json"))


class Trap:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def run(job, tmp_path):
    return shutil.copytree(job("probe").whole / "out", tmp_path / "run")


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.name)
def test_every_released_format_still_gives_its_answers(saved, tmp_path):
    model = package.load(shutil.copytree(saved, tmp_path / "run"), device="cpu")
    images = [noisy(seed, colour) for seed, colour in enumerate(COLOURS.values())]
    expected = np.loadtxt(saved / "expected.txt")
    assert model.predict_proba(images) == pytest.approx(expected, abs=0.03)  # processors differ in number formats
    assert model.count(images)["share"].sum() == pytest.approx(1, abs=1e-3)
    assert "green" in model.report().read_text(encoding="utf-8")


def test_the_current_formats_have_a_saved_run(run):
    def versions(folder):
        with np.load(folder / "evidence.npz") as evidence:
            records = [str(evidence["about"]), *(path.read_text() for path in sorted(folder.glob("*.json")))]
        return [json.loads(record)["version"] for record in records]

    assert versions(run) in [versions(saved) for saved in SAVED]


@pytest.mark.parametrize("file", ["model.safetensors", "evidence.npz"])
def test_a_pickle_in_a_model_is_not_run(tailwise, run, root, tmp_path, file):
    trap = Trap(tmp_path / "sprung")
    if file.endswith("npz"):
        with np.load(run / file) as saved:
            arrays = dict.fromkeys(saved, np.array([trap], object))
        np.savez(run / file, **arrays)
    else:
        (run / file).write_bytes(pickle.dumps(trap))
    assert "damaged" in tailwise("predict", run, root / "pool", "--out", "p.csv", status=2)
    assert not trap.path.exists()


def test_a_pickle_in_a_checkpoint_or_backbone_is_not_run(fit, root, tmp_path):
    trap = Trap(tmp_path / "sprung")
    fit(root / "labeled", mode="scratch")
    edit(tmp_path / "run/run.json", lambda record: record.update(finished=False))
    torch.save({"version": 1, "history": trap}, tmp_path / "run/checkpoint.pt")
    assert "damaged" in fit(root / "labeled", "--resume", mode="scratch", status=2)
    assert "damaged" in fit(root / "labeled", "--model", "test_vit=run/checkpoint.pt", out="other", status=2)
    assert not trap.path.exists()


def test_a_model_cannot_make_timm_load_another_file(tailwise, run, root, tmp_path):
    trap = Trap(tmp_path / "sprung")
    torch.save(trap, run / "extra.pt")
    edit(run / "model.json", lambda model: model["architecture"].pop("transformer"))
    edit(run / "model.json", lambda model: model["architecture"]["arguments"].update(checkpoint_path="run/extra.pt"))
    assert "rebuild" in tailwise("predict", run, root / "pool", "--out", "p.csv", status=2)
    assert not trap.path.exists()


def test_a_later_format_asks_for_an_upgrade(tailwise, run, root):
    edit(run / "model.json", lambda model: model.update(version=99))
    assert "Upgrade" in tailwise("eval", run, root / "labeled", status=2)


@pytest.mark.parametrize("file", ["model.json", "model.safetensors", "evidence.npz", "findings.json"])
def test_half_a_copy_gets_a_message(tailwise, run, root, file):
    data = (run / file).read_bytes()
    (run / file).write_bytes(data[: len(data) // 2])
    command = ["report", run] if file == "findings.json" else ["count", run, root / "pool", "--out", "c.csv"]
    assert "damaged" in tailwise(*command, status=2)
