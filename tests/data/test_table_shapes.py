"""Tables in the shapes that other tools give them."""

import json

import pandas
import pytest
from pictures import put

from tailwise.api.check import check
from tailwise.core.errors import UserError
from tailwise.data.dataset import gather
from tailwise.data.listing import list_images, list_labeled
from tailwise.data.reading import with_options

ROWS = [("a.png", "owl"), ("b c.png", "owl"), ("d.png", "hare"), ("e.png", "")]


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a.png", "b c.png", "d.png", "e.png", "f.png", "g.png"]):
        put(tmp_path / name, seed)


@pytest.fixture
def table(tmp_path):
    return lambda text, name="t.csv": put(tmp_path / name, text.encode()).name


def rows(source, columns=None):
    catalog = list_labeled(with_options(source, columns=columns))
    return list(zip(catalog.names, catalog.labels, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "a.png,owl\nb c.png,owl\nd.png,hare\ne.png,",
        "Spring survey\n\nowl;a.png\nowl;b c.png\nhare;d.png\n;e.png",
        "a.png owl\r\nb c.png  owl\r\nd.png hare\r\ne.png",
        '"path" "label"\n"1" "a.png" "owl"\n"2" "b c.png" "owl"\n"3" "d.png" "hare"\n"4" "e.png" "unlabeled"',
        '"file";"species"\n"a.png";"owl"\n"b c.png";"owl"\n"d.png";"hare"\n"e.png";NA\n',
        "id,hare,owl,weight\na,0,1,3\nb c,0.0,1.0,2\nd,1,0,1\ne,0,0,0",
        "file,hare,owl\na.png,0e0,1e0\nb c.png,0,1\nd.png,1,0\ne.png,0,0\nTotal,1,2",
        "file,hare,owl\na.png,false,true\nb c.png,,TRUE\nd.png,true,\ne.png,,",
        "Foto,taxon,status\na.png,owl,validated\nb c.png,owl,\nd.png,hare,validated\ne.png,hare,Predicted",
        "image_id,file_name,category_id,category\na,a.png,1,owl\nb c,b c.png,1,owl\nd,d.png,2,hare\ne,e.png,,",
        "file,class,conf,verified\na.png,owl,1,True\nb c.png,owl,.9,True\nd.png,hare,.7,True\ne.png,owl,.9,False",
        "file,class,species\na.png,,owl\nb c.png,,owl\nd.png,,hare\ne.png,,",
    ],
)
def test_every_shape_gives_the_same_rows(table, text):
    assert rows(table(text)) == ROWS


def test_records_and_frames(table):
    records = [{"file_name": name, "label": [label] if label else None, "box": [1, 2]} for name, label in ROWS]
    frame = pandas.DataFrame({"path": [name for name, _ in ROWS], "label": ["owl", "owl", "hare", pandas.NA]})
    lines, whole = table("\n".join(map(json.dumps, records)) + "\n\n", "t.jsonl"), table(json.dumps(records), "t.json")
    for source in (lines, whole, frame, frame.set_index("path"), frame.astype("category")):
        assert rows(source) == ROWS
    assert list_images([frame[2:], "f.png"]).names == ["d.png", "e.png", "f.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"path": "a.png", "label": ["owl", "hare"]}', "several values in row 1"),
        ("{}\n{", "from row 2"),
        ("[1]", "row 1"),
    ],
)
def test_faulty_json(table, text, message):
    with pytest.raises(UserError, match=message):
        rows(table(text, "t.jsonl"))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("file,class,species\na.png,Aves,owl\nd.png,Mammalia,hare", "label=species"),
        ("photo,file,label\na.png,f.png,owl\nd.png,g.png,hare", "path=photo"),
        ('"Kuva";"Laji, nimi"\n"a.png";"owl"\n"d.png";"hare"', "'path=Kuva,label=Laji, nimi'"),
        ("Kuva,Maski,label\na.png,masks/a.png,owl\nd.png,masks/d.png,hare", "path=Kuva"),
        ("Kuva\tLaji\na.png\towl\nd.png\thare", "path=Kuva,label=Laji"),
    ],
)
def test_doubt_is_met_with_the_line_that_settles_it(table, text, columns):
    with pytest.raises(UserError, match=f"--columns {columns}"):
        rows(table(text))
    assert rows("t.csv", columns.strip("'")) == [("a.png", "owl"), ("d.png", "hare")]


def test_ids_with_no_header_are_read_by_column_number(table):
    assert rows(table("a,owl\nd,hare"), "path=1,label=2") == [("a.png", "owl"), ("d.png", "hare")]


def test_a_folder_level_of_the_paths_can_be_the_label_or_the_group(table, tmp_path):
    files = [put(tmp_path / name, seed) for seed, name in enumerate(["x/north/owl/1.png", "x/south/hare/1.png"])]
    catalog = list_labeled(with_options(table("\n".join(map(str, files))), columns="label=folder:2,group=folder:1"))
    assert (catalog.labels, catalog.groups) == (["owl", "hare"], ["north", "south"])


def test_a_named_column_must_be_in_one_table_but_not_in_all(table):
    first, second = table("file,class,Art\na.png,x,owl"), table("path,label\nd.png,hare", "u.csv")
    assert rows([first, second], {"label": "art"}) == [("a.png", "owl"), ("d.png", "hare")]
    for columns, message in [("label=Arte", "'Arte'.*no table"), ("kind=Art", "no role"), ("Art", "roles and")]:
        with pytest.raises(UserError, match=message):
            rows([first, second], columns)


def test_label_beside_another_candidate_is_taken_with_a_note(table):
    found = check(table("path,label,species\na.png,x,owl\nd.png,y,hare"))
    assert set(found.labeled) == {"x", "y"} and "--columns label=species" in found.notes[0]


@pytest.mark.parametrize(
    ("labels", "classes", "note"),
    [
        ("0 1 -1", {"0", "1"}, "join the pool (1)"),
        ("0.0 1.0 NA", {"0.0", "1.0"}, "join the pool (1)"),
        ("1 1 -1", {"1", "-1"}, "Taken as a class: '-1'"),
        ("-2 0 -1", {"-2", "0", "-1"}, "Taken as a class: '-1'"),
        ("owl hare owl|hare", {"owl", "hare", "owl|hare"}, "seem to list several: 'owl|hare'"),
        ("EU EU NA", {"EU", "NA"}, "Taken as a class: 'NA'"),
    ],
)
def test_marks_for_no_label_or_several_are_never_silently_classes(table, labels, classes, note):
    found = check(table("path,label\na.png,{}\nd.png,{}\ne.png,{}".format(*labels.split())))
    assert set(found.labeled) == classes and any(note in line for line in found.notes)


def test_a_quoted_na_is_a_class_beside_a_bare_one(table):
    assert rows(table('"path","label"\n"a.png","NA"\n"d.png",NA\n')) == [("a.png", "NA"), ("d.png", "")]


def test_columns_of_attributes_are_no_one_hot_label(table):
    with pytest.raises(UserError, match="no `label` column"):
        rows(table("file,night,flash\na.png,1,1\nd.png,1,1\ne.png,1,0"))
    text = "file,night,owl,hare\na.png,1,1,0\nd.png,1,0,1\ne.png,1,1,1"
    assert rows(table(text), "label=owl+hare") == [("a.png", "owl"), ("d.png", "hare"), ("e.png", "")]


def test_a_slip_in_a_one_hot_column_does_not_cost_its_class(table):
    with pytest.raises(UserError, match="row 2 has 'o' under 'stoat'"):
        rows(table("file,owl,hare,stoat\na.png,1,0,o\nd.png,0,1,0\ne.png,0,0,1"))


def test_several_rows_for_one_image(table):
    text = "file,class,xmin\na.png,owl,1\na.png,owl,9\nd.png,hare,1\nd.png,,2\ne.png,owl,1\ne.png,hare,5"
    found = check(table(text))
    assert (found.labeled, found.pool, found.skipped) == ({"hare": 1, "owl": 1}, 1, [])
    assert "several classes" in found.notes[0] and "rows 6, 7" in found.notes[0]


@pytest.mark.parametrize(
    ("header", "columns", "groups"),
    [
        ("x,Site", None, ["p", "q"]),
        ("lesion_id,patient_id", None, ["p", "q"]),
        ("lesion_id,patient_id", "group=lesion_id", ["1", "2"]),
        ("x,Site", "group=", ["", ""]),
    ],
)
def test_groups(table, header, columns, groups):
    text = f"path,label,{header},camera\na.png,owl,1,p,only\nd.png,hare,2,q,only"
    assert list_labeled(with_options(table(text), columns=columns)).groups == groups


def test_a_split_column_holds_rows_out(table):
    text = "path,label,split\na.png,owl,train\nd.png,hare,\ne.png,owl,Test\nf.png,hare,val\ng.png,,test"
    dataset = gather(table(text))
    assert (dataset.labeled.names, dataset.val.names) == (["a.png", "d.png"], ["e.png", "f.png"])
    assert gather(with_options("t.csv", columns="split=")).val is None
    corrected = gather(["t.csv", table("path,label,how\ne.png,hare,page-v1:corrected", "page.csv")])
    assert sorted(corrected.val.labels) == ["hare", "hare"]
    for first, second, note in [("test", "test", "no others"), ("0", "1", "is ignored")]:
        found = check(table(f"path,label,split\na.png,owl,{first}\nd.png,hare,{second}"))
        assert found.validation is None and note in found.notes[0]


def test_camtrap_dp(table):
    media = [f"m{n},north,2021-03-01T05:0{n}:00+01:00,{name}.png,image/png" for n, name in enumerate("adefg")]
    media.append("m9,north,2021-03-01T09:00:00Z,clip.mp4,video/mp4")
    observations = table(
        "observationID,deploymentID,mediaID,eventStart,eventEnd,observationType,scientificName,classificationMethod\n"
        "o1,north,,2021-03-01T04:00:00Z,2021-03-01T04:02:00Z,animal,Strix aluco,human\n"
        "o2,north,m2,2021-03-01T04:02:00Z,2021-03-01T04:02:00Z,blank,,human\n"
        "o3,north,m3,2021-03-01T04:03:00Z,2021-03-01T04:03:00Z,animal,Lepus,machine\n",
        "observations.csv",
    )
    with pytest.raises(UserError, match=r"joined to media\.csv"):
        rows(observations)
    table("\n".join(["mediaID,deploymentID,timestamp,filePath,fileMediatype", *media]), "media.csv")
    assert [label for _, label in rows(observations)] == ["Strix aluco", "Strix aluco", "blank", "", ""]


def test_check_and_fit_say_how_each_input_was_read(table, tmp_path, caplog):
    for seed, name in enumerate("xy", 10):
        put(tmp_path / f"scans/{name}.png", seed)
    source = table("image_id,dx,lesion_id\nx,mole,1\ny,wart,2")
    (reading,) = check(source).inputs
    assert reading.columns == {"path": "image_id", "label": "dx", "group": "lesion_id"}
    assert reading.image_folder == "scans"
    with caplog.at_level("INFO", "tailwise"):
        gather(source)
    assert "label from `dx`" in caplog.text
