"""What `predict` writes for the user's next tool."""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import unquote

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pictures import COLOURS, encoded, noisy, put

from tailwise.cli.main import main
from tailwise.core.errors import UserError
from tailwise.data.listing import list_images

FILES = {"cam a/1.png": "red", "cam b/1.png": "blue", "cam b/2.png": "green", "cam b/3.png": "yellow"}
TABLE = "Datei,Ordner,label,note,x\n1.png,cam a,fox,=1+1,-1e-05\n1.png,cam b,,007,\ncut.png,cam b,,é,2\n"
OPTIONS = {"images": "photos", "columns": "path=Datei,folder=Ordner"}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, colour) in enumerate(FILES.items()):
        put(tmp_path / "photos" / name, encoded(noisy(seed, COLOURS[colour])))
    put(tmp_path / "photos/cam b/cut.png", b"cut")
    put(tmp_path / "tables/t.csv", TABLE.encode())


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*.png")}


def test_a_tables_columns_are_kept_and_its_paths_work_from_the_output(colour_model):
    arguments = "tables/t.csv --images photos --columns path=Datei,folder=Ordner --top 9 --out out/p.csv"
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(colour_model.run), *arguments.split()])
    table = pandas.read_csv("out/p.csv", dtype=str, keep_default_na=False)
    assert (
        " ".join(table.columns[:9])
        == "path label confidence error unfamiliar label_2 confidence_2 label_3 confidence_3"
    )
    assert " ".join(table.columns[9:]) == "Datei Ordner input_label note x"
    assert table["path"].tolist() == ["../photos/cam a/1.png", "../photos/cam b/1.png", "../photos/cam b/cut.png"]
    assert table[["input_label", "note", "x"]].to_numpy().tolist() == [
        ["fox", "'=1+1", "-1e-05"],
        ["", "007", ""],
        ["", "é", "2"],
    ]
    chances = colour_model.predict_proba("photos/cam a/1.png")[0]
    assert (
        table.loc[0, ["label", "label_2", "label_3"]].tolist() == colour_model.classes_[(-chances).argsort()].tolist()
    )
    shown = table.loc[0, ["confidence", "confidence_2", "confidence_3"]].astype(float)
    assert shown.tolist() == pytest.approx(sorted(chances, reverse=True), abs=1e-4)
    assert list_images("out/p.csv").read(1) == Path("photos/cam b/1.png").read_bytes()


def test_parquet_has_types_and_text_as_it_was(colour_model):
    colour_model.predict_to_csv("tables/t.csv", "p.parquet", top=2, **OPTIONS)
    table = pq.read_table("p.parquet")
    assert [str(table[name].type) for name in ("confidence_2", "unfamiliar", "label")] == ["double", "bool", "string"]
    assert (table["label"].to_pylist(), table["note"].to_pylist()) == (["red", "blue", None], ["=1+1", "007", "é"])


def test_a_dataframe_gives_its_rows(colour_model):
    frame = pandas.DataFrame({"site": [1, 2], "path": ["photos/cam b/1.png", "photos/cam a/1.png"]})
    assert colour_model.predict(frame).tolist() == ["blue", "red"]


def test_timelapse(colour_model, monkeypatch):
    monkeypatch.setattr(colour_model.saved.predictor, "classes", ["blue", "Empty", "red"])
    colour_model.predict_to_csv("photos", "out/p.json", format="timelapse", top=2)
    result = json.loads(Path("out/p.json").read_text())
    images = {image["file"]: image for image in result["images"]}
    assert (result["info"]["format_version"], list(images)) == ("1.4", [*FILES, "cam b/cut.png"])
    (detection,) = images["cam a/1.png"]["detections"]
    (first, sure), (_, less) = detection["classifications"]
    assert (result["classification_categories"][first], detection["bbox"]) == ("red", [0, 0, 1, 1]) and sure > less
    assert detection["category"] in result["detection_categories"]
    assert images["cam b/2.png"]["detections"] == []
    assert images["cam b/cut.png"]["failure"] and images["cam b/cut.png"]["detections"] is None


def test_label_studio(colour_model):
    colour_model.predict_to_csv("tables/t.csv", "p.json", format="label-studio", **OPTIONS)
    first, _, cut = json.loads(Path("p.json").read_text())
    assert first["data"]["image"] == "/data/local-files/?d=photos/cam%20a/1.png"
    assert Path(unquote(cut["data"]["image"].partition("=")[2])).is_file()
    assert first["predictions"][0]["result"][0]["value"] == {"choices": ["red"]}
    assert (first["data"]["note"], cut["predictions"]) == ("=1+1", [])


@pytest.mark.parametrize(("out", "form"), [("p.parquet", None), ("p.json", "timelapse"), ("p.json", "label-studio")])
def test_every_format_replaces_only_its_own_unchanged_result(colour_model, tmp_path, out, form):
    for _ in range(2):
        colour_model.predict_to_csv("photos", out, format=form)
    assert {path.name for path in tmp_path.iterdir()} == {"photos", "tables", out, f".{out}.tailwise"}
    with pytest.raises(UserError, match="--force"):
        colour_model.predict_to_csv("photos", put(tmp_path / out, b"mine"), format=form)


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("p.json", {}, "--format timelapse"),
        ("p.csv", {"format": "parquet"}, "Name it p.parquet"),
        ("p.csv", {"format": "xml"}, "must be one of"),
        ("p.csv", {"top": 0}, "at least 1"),
        *(("p.csv", {"sort_into": at, "force": True}, "of its own") for at in (".", "photos/cam a", "photos/new")),
        ("sorted/p.csv", {"sort_into": "sorted"}, "of its own"),
    ],
)
def test_slips_are_refused_before_the_work(colour_model, out, options, message):
    with pytest.raises(UserError, match=message):
        colour_model.predict_to_csv("photos", out, **options)
    assert not list(Path(os.environ["TAILWISE_CACHE"]).iterdir())


@pytest.mark.parametrize("has_links", [True, False])
def test_sorting_keeps_the_unsure_apart_and_the_originals_as_they_are(colour_model, monkeypatch, has_links):
    def refuse(*_):
        raise OSError("another drive")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    before = files("photos")
    for _ in range(2):
        colour_model.predict_to_csv("photos", "p.csv", sort_into="sorted")
    found = files("sorted")
    (unsure,) = (name for name in found if name.startswith("_unsure/"))
    assert found.pop(unsure) == before["cam b/3.png"]
    assert found == {f"{colour}/{name.replace('/', '_')}": before[name] for name, colour in list(FILES.items())[:3]}
    assert files("photos") == before
    assert Path("sorted/red/cam a_1.png").samefile("photos/cam a/1.png") == has_links


@pytest.mark.parametrize("change", ["corrected", "original deleted"])
def test_a_sorted_folder_that_holds_work_or_a_last_copy_is_never_deleted(colour_model, change):
    colour_model.predict_to_csv("photos", "p.csv", sort_into="sorted")
    if change == "corrected":
        shutil.move("sorted/red/cam a_1.png", "sorted/blue")
    else:
        shutil.rmtree("photos/cam a")
    before = files("sorted")
    with pytest.raises(UserError, match="--force"):
        colour_model.predict_to_csv("photos", "p.csv", sort_into="sorted")
    colour_model.predict_to_csv("photos", "p.csv", sort_into="sorted", force=True)
    assert files("sorted-2") == before != files("sorted")


def test_any_class_or_file_name_stays_inside_and_apart(colour_model, tmp_path, monkeypatch):
    monkeypatch.setattr(colour_model.saved.predictor, "classes", ["con", "green", "../up"])
    put(tmp_path / "photos/Cam A_1.png", encoded(noisy(9, COLOURS["red"])))
    colour_model.predict_to_csv("photos", "p.csv", sort_into="sorted")
    assert {"%2E.%2Fup/Cam A_1.png", "%2E.%2Fup/cam a_1-2.png", "%63on/cam b_1.png"} <= files("sorted").keys()


def test_images_inside_parquet_are_sorted_as_files(colour_model):
    red = Path("photos/cam a/1.png").read_bytes()
    pq.write_table(pa.table({"image": [{"bytes": red}]}), "set.parquet")
    colour_model.predict_to_csv("set.parquet", "p.csv", sort_into="sorted")
    assert files("sorted") == {"red/set.parquet#0.png": red}
