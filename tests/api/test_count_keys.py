"""Counting by site, by time and by visit."""

from datetime import datetime, timedelta
from pathlib import Path

import pandas
import pytest
from pictures import COLOURS, encoded, noisy, put
from PIL import ExifTags, Image

from tailwise.cli.main import main
from tailwise.core.errors import UserError
from tailwise.data.capture_times import parse_time

# Red lingers and blue passes, so frames and visits rank them differently.
VISITS = [("north", "red", 12)] * 2 + [("north", "blue", 2)] * 3 + [("south", "blue", 1)] * 4
START = datetime(2023, 12, 31, 21)


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """A visit every hour, with its frames 20 s apart. Returns the table of its frames."""
    monkeypatch.chdir(tmp_path)

    def survey(exif=True):
        rows = []
        for visit, (site, colour, frames) in enumerate(VISITS):
            for frame in range(frames):
                time, tags = START + timedelta(hours=visit, seconds=20 * frame), Image.Exif()
                if exif:
                    tags[ExifTags.Base.Make] = "trap"  # Pillow writes no EXIF data without a main tag
                    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
                path = f"survey/{site}/{visit}/{frame}.png"
                put(tmp_path / path, encoded(noisy([visit, frame], COLOURS[colour]), exif=tags))
                rows.append((path, site, visit % 5, time, colour))
        return pandas.DataFrame(rows, columns=["path", "Site", "visit", "timestamp", "class"])

    return survey


def tallies(table, *keys):
    return table[table["predicted"] > 0].set_index([*keys, "class"])["predicted"].to_dict()


def test_several_keys_from_folders_and_exif(colour_model, survey):
    survey()
    with pytest.raises(SystemExit, match="0"):
        main(["count", str(colour_model.run), "survey", "--by", "folder:1", "--by", "month", "--out", "c.csv"])
    table = pandas.read_csv("c.csv")
    assert tallies(table, "folder:1", "month") == {
        ("north", "2023-12", "red"): 24,
        ("north", "2023-12", "blue"): 2,
        ("north", "2024-01", "blue"): 4,
        ("south", "2024-01", "blue"): 4,
    }
    assert ((table["count_low"] <= table["predicted"]) & (table["predicted"] <= table["count_high"])).all()


def test_keys_from_a_table(colour_model, survey):
    frame = survey(exif=False)
    assert tallies(colour_model.count(frame, ["site", "day"]), "site", "day")["north", "2024-01-01", "blue"] == 4
    assert tallies(colour_model.count(frame, "class"), "input_class") == {("red", "red"): 24, ("blue", "blue"): 10}
    assert set(colour_model.count(frame.assign(year="first"), "year")["year"]) == {"first"}
    absolute = frame.assign(path=[str(Path(path).resolve()) for path in frame["path"]])
    assert set(colour_model.count(absolute, "folder:1")["folder:1"]) == {"north", "south"}
    for source, key, message in [
        ("survey", "year", "needs capture times"),
        (frame.assign(timestamp="01/02/2024"), "month", "year first"),
        (frame, "plot", "The table has Site, visit"),
    ]:
        with pytest.raises(UserError, match=message):
            colour_model.count(source, key)


@pytest.mark.parametrize("basis", ["exif", "times", "column", "named", "group", "folders"])
def test_bursts_count_visits_and_not_frames(colour_model, survey, basis):
    frame = survey(exif=basis == "exif")
    source, columns = {
        "exif": (frame.assign(path=[flatten(path) for path in frame["path"]])[["path"]], None),
        "times": (frame.assign(path=[flatten(path) for path in frame["path"]])[["path", "timestamp"]], None),
        "column": (frame[["path", "Site", "visit"]], None),
        "named": (frame[["path", "Site"]].assign(fish=frame["visit"]), "burst=fish"),
        "group": (frame[["path"]].assign(group=frame["Site"] + frame["visit"].astype(str)), None),
        "folders": ("survey", "burst=folder:2"),
    }[basis]
    table = colour_model.count(source, unit="burst", columns=columns).set_index("class")
    assert table["predicted"][["red", "blue"]].tolist() == [2, 7]
    assert table["count"][["red", "blue"]].tolist() == pytest.approx([2, 7], abs=0.5)
    assert table["count"].sum() == pytest.approx(9, abs=0.05)


def flatten(path):
    """The frame under another name, in its site's own folder."""
    _, site, visit, name = path.split("/")
    return str(put(Path("flat", site, f"{visit}-{name}"), Path(path).read_bytes()))


def test_sites_are_not_taken_for_bursts(colour_model, survey):
    with pytest.raises(UserError, match="--columns burst="):
        colour_model.count(survey(exif=False)[["path", "Site"]], unit="burst")


def test_an_audit_corrects_the_visits(colour_model, survey):
    frame = survey()
    audit = colour_model.audit(frame, len(frame))
    audit["label"] = ["green" if "/0/" in path else "blue" for path in audit["path"]]
    table = colour_model.count(frame, unit="burst", audit=audit).set_index("class")
    assert table["count"][["red", "green", "blue"]].tolist() == pytest.approx([0, 1, 8], abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-01T17:30:00+02:00",
        "2024/05/01 5:30 PM",
        "2024:05:01 17:30:00",
        "20240501 173000",
        "2024-05-01 17:30:00.25Z",
    ],
)
def test_times_as_tools_write_them(text):
    assert parse_time(text) == datetime(2024, 5, 1, 17, 30)
