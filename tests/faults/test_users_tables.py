"""Tables and inputs as users combine them: nothing is dropped, misread or given away."""

import json
import os
import sys
import zipfile

import numpy as np
import openpyxl
import pandas
import pytest
from pictures import colour_folders, put

import tailwise as package
from tailwise.data.listing import list_images, list_labeled
from tailwise.stats.active_sampling import explain_choice

SAVE = {"csv": pandas.DataFrame.to_csv, "xlsx": pandas.DataFrame.to_excel, "parquet": pandas.DataFrame.to_parquet}


@pytest.fixture
def model(job):
    return package.load(job("probe").whole / "out")


@pytest.fixture
def own(tmp_path):
    colour_folders(tmp_path / "own", {"red": 2, "blue": 2}, seed=3)
    rows = [(f"own/{name}/00{n}.png", name) for name in ("red", "blue") for n in range(2)]
    return pandas.DataFrame(rows, columns=["path", "label"])


@pytest.fixture
def suggested(model, root, tmp_path):
    model.suggest(root / "pool", 6, tmp_path / "next.csv")
    return pandas.read_csv(tmp_path / "next.csv").assign(label="red")


def saved(frame, folder, form):
    SAVE[form](frame, folder / f"both.{form}", index=False)
    return folder / f"both.{form}"


def pasted(top, bottom, folder, header=False):
    return put(folder / "both.csv", (top.to_csv(index=False) + bottom.to_csv(index=False, header=header)).encode())


def test_every_pool_and_validation_set_is_used(tailwise, fit, root, tmp_path):
    given = []
    for seed, site in enumerate(("north", "south"), 1):
        given += ["--unlabeled", colour_folders(tmp_path / site / "pool", {"red": 3 * seed}, seed)]
        given += ["--val", colour_folders(tmp_path / site / "val", {"blue": seed}, seed + 2)]
        put(tmp_path / site / "pool/empty.png", b"")
    found = json.loads(tailwise("check", root / "labeled", *given, "--json"))
    assert (found["pool"], found["validation"]["blue"]) == (9, 3)
    assert [name for name, _ in found["skipped"]] == ["north/pool/empty.png", "south/pool/empty.png"]
    fit(root / "labeled", *given)
    data = json.loads((tmp_path / "run/run.json").read_text())["data"]
    assert (data["pool images"].split()[0], data["validation images"].split()[0]) == ("9", "3")


@pytest.mark.parametrize(("second", "message"), [("poool", "no file or folder"), ("more.zip", "Unpack it")])
def test_a_faulty_pool_in_a_list_is_not_passed_over(root, tmp_path, second, message):
    put(tmp_path / "more.zip", b"PK")
    with pytest.raises(package.UserError, match=message):
        package.check(root / "labeled", [root / "pool", tmp_path / second])


@pytest.mark.parametrize("command", ["fit . --out a --out b", "suggest . . --out t.csv --out=u.csv"])
def test_a_second_path_is_refused_where_one_is_taken(tailwise, command):
    assert "takes one value" in tailwise(*command.split(), status=2)


def test_any_other_option_keeps_its_last_value(tailwise, model, root, tmp_path):
    tailwise("suggest", model.run, root / "pool", "--out", "t.csv", "-n", 1, "--number=2")
    assert len(pandas.read_csv(tmp_path / "t.csv")) == 2


@pytest.mark.parametrize("form", SAVE)
def test_a_row_stays_suggested_or_not_when_tables_are_concatenated(own, suggested, tmp_path, form):
    both = saved(pandas.concat([own.assign(reason="checked twice"), suggested]), tmp_path, form)
    assert list_labeled(both).active == [False] * 4 + [True] * 6


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("columns", [{}, {"group": "north", "note": "blurry"}])
def test_a_row_stays_suggested_or_not_when_it_is_pasted(own, suggested, tmp_path, header, columns):
    own = own.assign(**columns)
    below = list_labeled(pasted(own, suggested, tmp_path, header))
    assert (below.active, below.groups[4:]) == ([False] * 4 + [True] * 6, [""] * 6)
    assert list_labeled(pasted(suggested, own, tmp_path, header)).active == [True] * 6 + [False] * 4


def test_each_reason_that_suggest_gives_marks_its_row(own, tmp_path):
    cases = [([0.9, 0.1], True), ([0.1, 0.9], False), ([0.6, 0.4], False), ([0.9, 0.1], False)]
    reasons = [explain_choice(["a", "b"], np.array([9, 1]), np.log(chances), odd)[1] for chances, odd in cases]
    assert len(set(reasons)) == 4
    assert list_labeled(saved(own.assign(why=reasons), tmp_path, "csv")).active == [True] * 4


@pytest.mark.parametrize("form", [*SAVE, "pasted", "pasted with its header"])
def test_predictions_are_no_labels(tailwise, fit, model, root, own, tmp_path, form):
    model.predict_to_csv(saved(own, tmp_path, "csv"), tmp_path / "p.csv")
    guesses = pandas.read_csv(tmp_path / "p.csv").assign(unfamiliar=False)[2:]
    if form in SAVE:
        table = saved(pandas.concat([own[:2], guesses]), tmp_path, form)
    else:
        table = pasted(own[:2], guesses, tmp_path, header=form != "pasted")
    for given in (["p.csv"], [table], [root / "labeled", "--val", table]):
        assert "a person has checked" in fit(*given, status=2)
    assert len(list_images(tmp_path / "p.csv")) == 4
    assert list_labeled(saved(own.assign(confidence=0.9), tmp_path, "csv")).labels == list(own["label"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_come_back_from_suggest(model, root, tmp_path):
    put(tmp_path / "pool" / os.fsdecode(b"\xe9t\xe9/caf\xe9.png"), 1)
    model.suggest(tmp_path / "pool", 1, tmp_path / "next.csv")
    table = put(tmp_path / "next.csv", (tmp_path / "next.csv").read_bytes().replace(b".png,,", b".png,new,"))
    assert package.check([root / "labeled", table]).labeled["new"] == 1


def test_a_formula_with_no_stored_value_is_not_an_empty_label(own, tmp_path):
    book = openpyxl.Workbook()
    for row in [("path", "label", "note"), (own["path"][0], "red", "=1+1", "=2+2"), (own["path"][1], '=""')]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(package.UserError, match="row 3 has a formula with no stored value"):
        list_labeled(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as source, zipfile.ZipFile(tmp_path / "computed.xlsx", "w") as computed:
        for name in source.namelist():
            computed.writestr(name, source.read(name).replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    assert list_labeled(tmp_path / "computed.xlsx").labels == ["red", ""]


def test_run_files_do_not_name_the_folders_above_the_inputs(fit, tmp_path):
    home = tmp_path / "private"
    colour_folders(home / "labeled", {"red": 12, "blue": 12})
    colour_folders(home / "pool", {"red": 3}, seed=1)
    put(home / "pool/copy.png", (home / "pool/red/000.png").read_bytes())
    wrong, relative = sorted(colour_folders(home / "more", {"red": 2}, seed=2).glob("*/*"))
    rows = f"path,label\n{wrong},blue\n../{relative.relative_to(tmp_path)},red\n{home}/gone.png,\n"
    fit(home / "labeled", put(tmp_path / "tables/t.csv", rows.encode()), "--unlabeled", home / "pool")
    names = ("report.html", "findings.json", "skipped.csv", "suspect_labels.csv")
    texts = {name: (tmp_path / "run" / name).read_text(encoding="utf-8") for name in names}
    assert [name for name, text in texts.items() if "private" in text or tmp_path.name in text] == []
    assert "pool/red/000.png,exact duplicate: same as pool/copy.png" in texts["skipped.csv"]
    assert "t.csv row 2 (000.png),blue,red" in texts["suspect_labels.csv"]
