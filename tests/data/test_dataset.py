import shutil

import numpy as np
import pytest
from pictures import noisy, put

from tailwise.api.check import check
from tailwise.core.errors import UserError
from tailwise.data import store
from tailwise.data.dataset import gather


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    """Numbers are pictures, so equal numbers are exact duplicates."""
    files = {
        "all/labeled": {"b/1": 1, "b/copy": 1, "b/2": 2, "b/both": 3, "a/both": 3, "a/4": 4, "a/held": 5, "a/x": b"x"},
        "all": {"6": 6, "7": 7, "7 again": 7, "held": 8, "empty": b"", "y": b"y"},
        "val": {"a/5": 5, "b/8": 8, "c/9": 9, "b/z": b"z"},
    }
    for folder, pictures in files.items():
        for name, content in pictures.items():
            put(tmp_path / folder / f"{name}.png", content)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("memory", [2**30, 0])
def test_each_picture_ends_in_one_place(monkeypatch, memory):
    monkeypatch.setattr(store, "MEMORY_BYTES", memory)
    dataset, pixels, val = store.decode_dataset(gather("all/labeled", "all", "val"), 16)
    assert dataset.classes == ["a", "b"]
    assert (dataset.labeled.names, dataset.labels.tolist()) == (["a/4.png", "b/1.png", "b/2.png"], [0, 1, 1])
    assert dataset.pool.names == ["6.png", "7 again.png"]
    assert np.array_equal(pixels, [noisy(seed) for seed in (4, 1, 2, 6, 7)])
    assert np.array_equal(val, [noisy(5), noisy(8)])
    assert dataset.val_labels.tolist() == [0, 1]
    assert isinstance(pixels, np.memmap) == (memory == 0)
    assert len(dataset.images) + len(dataset.skipped) == 8 + 14 + 4


def test_check_names_everything_that_is_left_out():
    found = check("all/labeled", "all", "val")
    assert (found.labeled, found.validation, found.pool, found.imbalance) == ({"b": 2, "a": 1}, {"a": 1, "b": 1}, 2, 2)
    assert found.problems == []
    assert {
        "all/labeled/b/copy.png": "exact duplicate: same as all/labeled/b/1.png",
        "all/labeled/a/both.png": "identical images with different labels: same as all/labeled/b/both.png",
        "all/labeled/a/held.png": "also a validation image: same as val/a/5.png",
        "all/held.png": "also a validation image: same as val/b/8.png",
        "all/empty.png": "unreadable: the file is empty",
        "all/y.png": "unreadable: not an image, or its header is damaged",
        "val/c/9.png": "validation image of no known class: 'c'",
    }.items() <= dict(reversed(found.skipped)).items()
    assert any("one labeled image" in note and "'a'" in note for note in found.notes)


def test_a_class_that_loses_all_its_labels_stops_the_job(tmp_path):
    put(tmp_path / "all/labeled/c/cut.png", b"cut")
    with pytest.raises(UserError, match=r"(?s)left for 'c'.*c/cut.png: not an image"):
        store.decode_dataset(gather("all/labeled"), 8)
    assert "'c'" in check("all/labeled").problems[0]


def test_degenerate_jobs(tmp_path):
    with pytest.raises(UserError, match=r"(?s)No usable labeled image.*also a validation image"):
        gather("val", val="val")
    with pytest.raises(UserError, match="strict mode"):
        gather("all/labeled", "all", strict=True)
    with pytest.raises(UserError, match="two classes"):
        gather(put(tmp_path / "one.csv", b"path,label\nall/6.png,a"))
    (tmp_path / "pool").mkdir()
    assert len(gather("val", "pool").pool) == 0
    put(tmp_path / "pool/a.jpg", b"text")
    with pytest.raises(UserError, match="No image of the pool can be read"):
        store.decode_dataset(gather("val", "pool"), 8)


def test_filled_in_suggestions_join_the_labels(tmp_path, caplog):
    put(tmp_path / "pool.csv", b"path,group\nall/6.png,north\nall/7.png,south")
    put(tmp_path / "next.csv", b"path,label,guess,reason\nall/6.png,new,a,rare\nall/7.png,,a,rare\nall/y.png,,a,b")
    dataset = gather(["val", "next.csv"], "pool.csv")
    assert dataset.classes == ["a", "b", "c", "new"]
    assert (dataset.labeled.active, dataset.labeled.groups[-1]) == ([False] * 4 + [True], "north")
    assert (dataset.pool.names, dataset.pool.active) == (["all/7.png", "all/y.png"], [True, True])
    assert "New classes from the filled-in suggestions: 'new'" in caplog.text


def test_groups_on_both_sides_of_validation_are_named(tmp_path):
    put(tmp_path / "l.csv", b"path,label,group\nall/6.png,a,cam1\nall/7.png,b,cam2")
    put(tmp_path / "v.csv", b"path,label,group\nval/a/5.png,a,cam2\nval/b/8.png,b,cam3")
    assert check("l.csv", val="v.csv").notes[0].endswith("flatters the score: cam2.")


def test_fingerprint_follows_content_not_place(tmp_path):
    before = gather("val", "all").fingerprint
    shutil.copytree("all", "moved")
    assert gather("val", "moved").fingerprint == before
    put(tmp_path / "moved/6.png", 66)
    after = gather("val", "moved").fingerprint
    assert [key for key in before if before[key] != after[key]] == ["pool images"]
