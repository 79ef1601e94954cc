import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pictures import encoded, noisy, put

from tailwise.core.errors import UserError
from tailwise.data.catalog import Catalog
from tailwise.data.listing import list_images, list_labeled
from tailwise.data.sheets import csv_content, write_csv

PLAIN = "path,label,group\nimg/0.png,NA,cam 1\nimg/1.png,007,cam 1\nimg/2.png,,\nimg/é.png,None,2\n"
EXPECTED = (["NA", "007", "", "None"], ["cam 1", "cam 1", "", "2"], [encoded(noisy(seed)) for seed in range(4)])


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate("012é"):
        put(tmp_path / f"img/{name}.png", seed)
    return tmp_path


def content(catalog):
    return catalog.labels, catalog.groups, [catalog.read(row) for row in range(len(catalog))]


def table(folder, text, name="t.csv"):
    return put(folder / name, text.encode())


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace(",", ";").replace("\n", "\r\n"),
        PLAIN.replace(",", "\t").replace("\n", "\r"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("/", "\\"),
        PLAIN.replace("é", "e\u0301"),
        PLAIN.replace("cam 1", '"cam\u00a0\n1"'),
        PLAIN.replace("\n", ",\n\n") + ",,,\n   \n",
        PLAIN.replace("path,label", "File Name,Class"),
        PLAIN.replace("img/2.png,,", "path,label,group\nimg/2.png"),
        "```csv\n" + PLAIN + "```\n",
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace("path,label,group\n", "path,label,group\n[t],[t],[f]\n"),
        PLAIN.replace("path,label,group", "Image Name,Species,Camera ID"),
        PLAIN.replace("path,label", "File,Class").replace("img/2.png,,", "path,label,group\nimg/2.png"),
        "Survey; spring\nFile,export.csv\n\n" + PLAIN,
    ],
)
def test_csv_as_people_save_it(folder, text):
    assert content(list_labeled(table(folder, text))) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_encodings_that_excel_saves(folder, encoding, caplog):
    text = PLAIN.replace("007", "Bœuf €").replace(",", "\t").replace("\n", "\r\n")
    assert list_labeled(put(folder / "t.txt", text.encode(encoding))).labels == ["NA", "Bœuf €", "", "None"]
    assert ("read as Windows-1252" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-16-le", "shift-jis"])
def test_other_encodings_are_refused(folder, encoding):
    with pytest.raises(UserError, match="CSV UTF-8"):
        list_labeled(put(folder / "t.csv", "path,label\nimg/0.png,キツネ、".encode(encoding)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("img/0.png,Fox\n\nimg/1.png,fox ", r"'Fox' in .*t.csv row 2 .*'fox' in .*t.csv row 4"),
        ("img/0.png,fox.\nimg/1.png,ｆｏｘ", "nearly the same"),
        ("img/0.png,a\n./img/0.png,b", r"two labels: 'a' in .* row 2 .* 'b' in .* row 3"),
        ("img/0.png,a\nimg/1.png,a\nimg/9.png,b", r"row 4: there is no file .*img/9.png"),
        ("img/0.png,fox, red", "row 2 has more cells"),
        ('img/0.png,"a\nimg/1.png,b', "row 2 is not valid CSV"),
        (",a", "row 2 has the label 'a' but no path"),
        ("img/0.png,#N/A", "error value.* row 2"),
        ("img/0.png,a\x1b[0m", "control character.* row 2"),
        ("img/0.png," + "a" * 256, "limit of 255"),
        ("img/0.png,", "no labeled images"),
    ],
)
def test_faults_are_reported_with_their_rows(folder, rows, message):
    with pytest.raises(UserError, match=message):
        list_labeled(table(folder, "path,label\n" + rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "is empty"), ("path,kind\n", "no `label` column.*'kind'"), ("path,label,Label\n", "two columns")],
)
def test_faulty_headers(folder, text, message):
    with pytest.raises(UserError, match=message):
        list_labeled(table(folder, text))


@pytest.mark.parametrize("pair", [("A+", "A-"), ("1-2", "12"), ("-1", "1"), ("C", "C++"), ("007", "7")])
def test_names_that_differ_in_meaning_stay_apart(folder, pair):
    assert list_labeled(table(folder, "path,label\nimg/0.png,{}\nimg/1.png,{}".format(*pair))).labels == list(pair)


def test_zeros_that_a_spreadsheet_dropped_do_not_make_a_class(folder):
    with pytest.raises(UserError, match=r"same number: '007'.*'7' in .*next.csv row 2"):
        list_labeled([table(folder, PLAIN), table(folder, "path,label\nimg/2.png,7", "next.csv")])


def test_a_table_of_images_keeps_a_missing_file_unless_most_are(folder):
    assert list_images(table(folder, "path\nimg/0.png\ngone.png")).names == ["img/0.png", "gone.png"]
    with pytest.raises(UserError, match=r"row 2: there is no file .* row 3"):
        list_images(table(folder, "path\n8.png\n9.png"))


def test_excel_gives_what_its_owner_sees(folder):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("labels")
    for row in [["Survey"], [], ["Path", "Label", "Group"], ["img/0.png", "NA", "cam 1"], ["img/1.png", 7]]:
        sheet.append(row)
    sheet.append(["img/2.png"])
    sheet.append(["img/é.png", "None", 2.0])
    sheet["B5"].number_format = "000"
    sheet.merge_cells("C4:C5")
    book.save(folder / "t.xlsx")
    catalog = list_labeled(folder / "t.xlsx")
    assert (content(catalog), catalog.lines) == (EXPECTED, [4, 5, 6, 7])
    book.copy_worksheet(sheet)
    book.save(folder / "t.xlsx")
    with pytest.raises(UserError, match="several sheets"):
        list_labeled(folder / "t.xlsx")


def test_parquet_of_paths(folder):
    paths = [f"img/{name}.png" for name in "012é"]
    pq.write_table(
        pa.table({"label": ["NA", "007", None, "None"], "path": paths, "group": EXPECTED[1]}), folder / "t.parquet"
    )
    assert content(list_labeled(folder / "t.parquet")) == EXPECTED


def hugging_face(path):
    images = [{"bytes": data, "path": None} for data in EXPECTED[2][:3]] + [{"bytes": None, "path": "img/é.png"}]
    notes = json.dumps({"info": {"features": {"label": {"names": ["None", "NA", "007"], "_type": "ClassLabel"}}}})
    columns = {"img": images, "label": [1, 2, -1, 0], "group": EXPECTED[1]}
    pq.write_table(pa.table(columns, metadata={"huggingface": notes}), path, row_group_size=3)
    return path


def test_hugging_face_parquet_with_numbered_classes(folder):
    assert content(list_labeled(hugging_face(folder / "t.parquet"))) == EXPECTED


def test_random_order_does_not_load_a_row_group_for_each_image(folder, monkeypatch):
    monkeypatch.setattr("tailwise.data.origins.ParquetImages.CACHE_BYTES", 0)
    catalog = list_images(hugging_face(folder / "t.parquet"))
    rows = [0, 3, 2, 3, 1, 3] * 5
    assert [catalog.read(row) for row in rows] == [EXPECTED[2][row] for row in rows]
    assert catalog.origins[0].loads == {0: 3, 1: 3}


def test_a_folder_of_parquet_shards(tmp_path):
    for number in range(2):
        hugging_face(tmp_path / f"train-{number}.parquet")
    assert list_images(tmp_path).names[3:5] == ["train-0.parquet#3", "train-1.parquet#0"]
    hugging_face(tmp_path / "test-0.parquet")
    with pytest.raises(UserError, match="mixes the splits"):
        list_labeled(tmp_path)


def test_a_suggestion_table_reads_back_from_any_folder(folder):
    pool = Catalog.concat(
        [list_images(folder / "img").take([1]), list_images(hugging_face(folder / "p.parquet")).take([2])]
    )
    out = folder / "rounds/1/next.csv"
    paths = [pool.reference(row, out.parent) for row in range(2)]
    assert paths == ["../../img/1.png", "../../p.parquet#2"]
    rows = zip(paths, ["é", ""], "ab", "cd", strict=True)
    put(out, csv_content(["path", "label", "guess", "reason"], rows, for_editing=True))
    assert out.read_bytes().startswith(b"\xef\xbb\xbf")
    filled = list_labeled(out)
    assert (content(filled), filled.active) == ((["é", ""], ["", ""], EXPECTED[2][1:3]), [True, True])


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    names = ["=1+1", "+x", "-x", "@SUM(A1)", "'=quoted", "'plain", 'a;=b,"c"', "-1"]
    files = [name.replace('"', "") + ".png" for name in names]  # Windows allows no quotes in them
    for file in files:
        put(tmp_path / file, 0)
    write_csv(tmp_path / "t.csv", ["path", "label"], zip(files, names, strict=True))
    with (tmp_path / "t.csv").open(newline="") as file:
        written = [row["label"] for row in csv.DictReader(file)]
    assert written == ["'=1+1", "'+x", "'-x", "'@SUM(A1)", "''=quoted", "'plain", 'a;=b,"c"', "-1"]
    catalog = list_labeled(tmp_path / "t.csv")
    assert (catalog.labels, catalog.names) == (names, files)
