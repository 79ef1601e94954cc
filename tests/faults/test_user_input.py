"""Faults that users have met in other tools, from the command line to the result."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import COLOURS, colour_folders, encoded, noisy, put
from PIL import Image

import tailwise as package
from tailwise.data import dataset
from tailwise.data.sheets import write_csv


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_classes_are_matched_by_name(tailwise, job, tmp_path):
    colour_folders(tmp_path / "test", {"green": 3, "red": 4, "yellow": 2}, seed=1)
    result = json.loads(tailwise("eval", job("probe").whole / "out", "test", "--json"))
    assert (result["absent_classes"], result["unknown_classes"]) == (["blue"], ["yellow"])
    assert [result["per_class"][name]["recall"] for name in ("green", "red", "yellow")] == [1, 1, 0]


@pytest.mark.parametrize("mode", ["probe", "scratch"])
def test_a_camera_dump(tailwise, fit, tmp_path, mode):
    """Two classes, hidden files, damage, awkward names, and the labeled and validation folders inside the pool."""
    dump = tmp_path / "мои фото"
    colour_folders(dump / "labeled", {"red": 3, "blue": 3})
    colour_folders(dump / "val", {"red": 2, "blue": 2}, seed=1)
    colour_folders(dump / "card 1", {"red": 10, "blue": 10}, seed=2)
    for name in (".ipynb_checkpoints/a.png", ".DS_Store", "red/._a.jpg"):
        put(dump / "labeled" / name, 0)
    jpeg = encoded(noisy(0, COLOURS["red"], (64, 64)), "JPEG")
    for name, data in {
        "=whole.JPG": jpeg,
        "half.jpg": jpeg[:900],
        "empty.jpg": b"",
        "labeled/red/text.jpg": b"a",
    }.items():
        put(dump / name, data)
    before = snapshot(dump)
    given = [dump / "labeled", "--unlabeled", dump, "--val", dump / "val"]

    found = json.loads(tailwise("check", *given, "--json"))
    assert (found["labeled"], found["pool"]) == ({"blue": 3, "red": 3}, 21)
    assert "half.jpg" in tailwise("check", *given)
    assert "half.jpg" in fit(*given, mode=mode)
    assert list(package.load("run").classes_) == ["blue", "red"]
    tailwise("predict", "run", dump, "--out", "p.csv")
    predicted = {row["path"].removeprefix("мои фото/"): row for row in rows("p.csv")}
    assert len(predicted) == 6 + 4 + 20 + 4
    failed = {path for path, row in predicted.items() if row["error"]}
    assert failed == {path for path, row in predicted.items() if not row["label"]}
    assert failed == {"half.jpg", "empty.jpg", "labeled/red/text.jpg"}
    if mode == "probe":  # eight steps from scratch teach nothing
        assert predicted["=whole.JPG"]["label"] == "red"
        assert all(row["label"] == path.split("/")[1] for path, row in predicted.items() if path.startswith("card"))
    assert "strict" in fit(*given, "--strict", mode=mode, out="strict", status=2)
    assert snapshot(dump) == before


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("images/7.png,red\nimages/8.png,blue", ["row 2", "images/7.png", "--images"]),
        ("red/000.png,Fox\nred/001.png,fox \nblue/000.png,owl", ["row 2", "row 3", "'Fox'"]),
        ("red/000.png,red\nblue/000.png,blue\nred/000.png,blue", ["row 2", "row 4", "two labels"]),
        ("red/000.png,red\nred/001.png,red", ["two classes"]),
        ("red/000.png,red\nt.csv,blue", ["'blue'", "not an image"]),
    ],
)
def test_a_faulty_table_stops_before_training(tailwise, fit, tmp_path, table, words):
    colour_folders(tmp_path, {"red": 2, "blue": 2})
    put(tmp_path / "t.csv", f"path,label\n{table}".encode())
    for message in (fit("t.csv", status=2), tailwise("check", "t.csv", status=2)):
        assert all(word in message for word in words), message
    assert not (tmp_path / "run").exists()


def test_labels_stay_text_all_the_way(tailwise, fit, tmp_path):
    names = dict(zip(COLOURS, ["NA", "007", "=SUM(A1)", "<b>лиса"], strict=True))
    colour_folders(tmp_path, dict.fromkeys(names, 3))
    lines = [f"{colour}\\00{n}.png;{name}" for colour, name in names.items() for n in range(3)]
    put(tmp_path / "t.csv", "\r\n".join(["Path;Label", *lines]).encode("utf-8-sig"))
    fit("t.csv")
    tailwise("predict", "run", "t.csv", "--out", "p.csv")
    assert [row["label"] for row in rows("p.csv")][::3] == ["NA", "007", "'=SUM(A1)", "<b>лиса"]
    colour_folders(tmp_path, dict.fromkeys(names, 3), seed=1)  # new pictures under the same names
    result = json.loads(tailwise("eval", "run", "t.csv", "--json"))
    assert (result["accuracy"], set(result["per_class"])) == (1, set(names.values()))
    assert "<b>лиса" not in (tmp_path / "run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("counts", [(50, 5, 1), (500, 500, 5, 5)])
def test_rare_classes_are_kept_and_predicted(tailwise, fit, tmp_path, counts):
    counts = dict(zip(COLOURS, counts, strict=False))
    fit(colour_folders(tmp_path / "labeled", counts))
    colour_folders(tmp_path / "test", dict.fromkeys(counts, 5), seed=1)
    assert json.loads(tailwise("eval", "run", "test", "--json"))["balanced_accuracy"] == 1


def test_bursts_do_not_flatter_the_score_with_or_without_a_group(fit, tmp_path):
    """The labels are arbitrary, so only having seen another frame of the burst can get one right."""
    lines = []
    for burst in range(24):
        scene = np.random.default_rng(burst).integers(0, 250, (2, 2, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        for frame in range(3):
            put(tmp_path / f"{burst}-{frame}.png", encoded(scene + np.uint8(frame)))
            lines.append(f"{burst}-{frame}.png,class {burst % 4},camera {burst}")
    accuracy = {}
    for column in ("group", "note"):
        fit(put(tmp_path / "t.csv", "\n".join([f"path,label,{column}", *lines]).encode()), out=column)
        accuracy[column] = package.load(column).saved.labeled.errors.correct.mean()
    assert max(accuracy.values()) < 0.5


def marked(seed, left):
    """A long strip whose class is the end that is bright."""
    pixels = noisy(seed, (40, 40, 40), (24, 128))
    pixels[:, slice(0, 32) if left else slice(-32, None), 0] = 255
    return pixels


def test_long_frames_are_kept_whole_and_turned_upright(tailwise, fit, tmp_path):
    for seed in range(12):
        put(tmp_path / f"labeled/{'left' if seed % 2 else 'right'}/{seed}.png", encoded(marked(seed, seed % 2)))
    fit("labeled")
    upright = marked(99, left=True)
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [pixels.transpose(1, 0, 2) for pixels in stored]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        put(tmp_path / f"photos/{orientation}.png", encoded(pixels, exif=exif))
    put(tmp_path / "photos/other.png", encoded(marked(98, left=False)))
    tailwise("predict", "run", "photos", "--out", "p.csv")
    predicted = rows("p.csv")
    assert [row["label"] for row in predicted] == ["left"] * 8 + ["right"]
    assert len({row["confidence"] for row in predicted[:8]}) == 1


def test_deep_images_are_learned_whatever_their_depth(tailwise, fit, tmp_path):
    def write(folder, seeds, scale, dtype):
        for seed in seeds:
            pixels = (marked(seed, seed % 2)[..., 0] / 255 * scale).astype(dtype)
            put(tmp_path / f"{folder}/{seed % 2}/{seed}.tif", encoded(pixels, "TIFF"))

    write("labeled", range(12), 4095, ">u2")
    write("test", range(20, 24), 65535, "<u2")
    write("test", range(24, 28), 1, "f4")
    fit("labeled")
    assert json.loads(tailwise("eval", "run", "test", "--json"))["accuracy"] == 1
    assert "4095" in (tmp_path / "run/model.json").read_text()  # the rule travels with the model


def test_an_empty_pool_and_one_far_outlier(fit, root, tmp_path):
    (tmp_path / "pool").mkdir()
    assert "only the labels" in fit(root / "labeled", "--unlabeled", "pool", out="empty")
    colour_folders(tmp_path / "pool", {"red": 20}, seed=1)
    put(tmp_path / "pool/outlier.png", encoded(np.zeros((1, 1), np.uint8)))
    fit(root / "labeled", "--unlabeled", "pool")
    assert package.load("run").predict_proba("pool", prior="pool").sum(1) == pytest.approx(np.ones(21), abs=1e-5)


@pytest.mark.parametrize("mode", ["probe", "tune", "scratch"])
def test_files_that_vanish_after_they_were_listed(fit, root, tmp_path, monkeypatch, mode):
    for name in ("labeled", "pool"):
        shutil.copytree(root / name, tmp_path / name)
    doomed = [min(tmp_path.glob("labeled/red/*")), min(tmp_path.glob("pool/*"))]
    monkeypatch.setattr(dataset, "notes", lambda _: [path.unlink() for path in doomed][:0])  # gather's last step
    printed = fit("labeled", "--unlabeled", "pool", mode=mode)
    assert all(f"{path.name}: the file is missing" in printed for path in doomed), printed
    assert list(package.load("run").classes_) == ["blue", "green", "red"]


def test_resuming_with_other_data_or_settings_names_the_change(fit, root, tmp_path):
    shutil.copytree(root / "labeled", tmp_path / "labeled")
    fit("labeled")
    weights = (tmp_path / "run/model.safetensors").read_bytes()
    assert "seed: was 0, is now 1" in fit("labeled", "--resume", "--seed", 1, status=2)
    colour_folders(tmp_path / "labeled", {"yellow": 2})
    assert "is now blue, green, red, yellow" in fit("labeled", "--resume", status=2)
    assert "already holds a run" in fit("labeled", status=2)
    assert (tmp_path / "run/model.safetensors").read_bytes() == weights


def test_three_rounds_of_labeling(tailwise, fit, root, tmp_path):
    """With skipped rows, guesses that are corrected, and a class that only the pool has."""
    colour_folders(tmp_path / "pool", {"red": 20, "green": 10, "blue": 10, "yellow": 15}, seed=1)
    tables, labeled = [], set()
    for number in range(3):
        fit(root / "labeled", *tables, "--unlabeled", "pool", out=f"run{number}")
        tables.append(tmp_path / f"rounds/next {number}.csv")
        tailwise("suggest", f"run{number}", "pool", "-n", 10, "--out", tables[-1])
        suggested = rows(tables[-1])
        assert len(suggested) == 10
        assert not labeled & {row["path"] for row in suggested}
        for row in suggested[:-2]:
            row["label"] = Path(row["path"]).parent.name
            labeled.add(row["path"])
        write_csv(tables[-1], list(suggested[0]), [row.values() for row in suggested])
    assert "was changed" in tailwise("suggest", "run2", "pool", "--out", tables[-1], status=2)
    found = package.check([root / "labeled", *tables], "pool")
    assert (sum(found.labeled.values()), found.pool) == (21 + 24, 55 - 24)
    assert "yellow" in package.load("run2").classes_
