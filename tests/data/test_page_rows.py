"""The labeling page's rows as labels: they win over others, and measure nothing that the model had a say in."""

import shutil

import pandas
import pytest
from pictures import colour_folders, put

from tailwise.core.errors import UserError
from tailwise.data.dataset import gather
from tailwise.data.listing import list_labeled
from tailwise.data.page_rows import How


@pytest.fixture
def own(tmp_path):
    return colour_folders(tmp_path / "own", {"red": 3, "blue": 3}, seed=3)


def page_table(folder, *rows):
    lines = ["path,label,how", *(f"own/{path}.png,{label},{how.cell}" for path, label, how in rows)]
    return put(folder / "labels.csv", "\n".join(lines).encode())


def by_file(catalog):
    names = ["/".join(catalog.path(row).with_suffix("").parts[-2:]) for row in range(len(catalog))]
    return dict(zip(names, zip(catalog.labels, catalog.active, strict=True), strict=True))


@pytest.mark.parametrize("order", [1, -1])
def test_the_page_overrules_a_folder_and_only_renamed_or_confirmed_rows_still_measure(own, tmp_path, order):
    table = page_table(
        tmp_path,
        ("red/000", "blue", How.CORRECTED),
        ("red/001", "", How.REMOVED),
        ("red/002", "", How.SKIPPED),
        ("blue/000", "navy", How.RENAMED),
        ("blue/001", "blue", How.CONFIRMED),
    )
    assert by_file(gather([own, table][::order]).labeled) == {
        "red/000": ("blue", True),
        "red/002": ("red", False),
        "blue/000": ("navy", False),
        "blue/001": ("blue", False),
        "blue/002": ("blue", False),
    }


def test_a_correction_wins_over_a_first_label_in_another_of_the_pages_tables(own, tmp_path):
    first = page_table(tmp_path, ("red/000", "red", How.BULK)).rename(tmp_path / "first.csv")
    second = page_table(tmp_path, ("red/000", "blue", How.CORRECTED))
    assert list_labeled([first, second]).labels == list_labeled([second, first]).labels == ["blue"]


def test_a_correction_wins_over_the_label_of_an_exact_copy(own, tmp_path):
    shutil.copy(own / "red/000.png", own / "red/copy.png")
    found = by_file(gather([own, page_table(tmp_path, ("red/000", "blue", How.CORRECTED))]).labeled)
    assert found["red/000"] == ("blue", True) and "red/copy" not in found


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_row_stays_marked_when_it_is_joined_to_a_table_of_ones_own(own, tmp_path, form):
    page = pandas.read_csv(page_table(tmp_path, ("red/000", "red", How.BULK), ("red/001", "red", How.PICKED)))
    both = pandas.concat([pandas.DataFrame({"path": ["own/blue/000.png"], "label": ["blue"]}), page])
    getattr(both, f"to_{form}")(tmp_path / f"both.{form}", index=False)
    assert list_labeled(tmp_path / f"both.{form}").active == [False, True, True]


def test_a_newer_table_is_refused(own, tmp_path):
    with pytest.raises(UserError, match="newer tailwise"):
        list_labeled(put(tmp_path / "labels.csv", b"path,label,how\nown/red/000.png,red,page-v2:bulk\n"))
