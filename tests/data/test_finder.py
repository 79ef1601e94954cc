"""A table's paths find their own files, and never another picture of the same name."""

import pytest
from pictures import put

from tailwise.core.errors import UserError
from tailwise.data.listing import list_labeled
from tailwise.data.reading import with_options

FILES = ["north/card/IMG_1.JPG", "south/card/IMG_1.JPG", "north/card/IMG_2.JPG", "south/é f.png", "5%25.png"]


@pytest.fixture
def find(tmp_path):
    """The files of a table's rows. It lies in tables/, or in photos/ if that is not given as --images."""
    for seed, name in enumerate(FILES):
        put(tmp_path / "photos" / name, seed)

    def find(*rows, told=True, header="path,label", columns=None):
        text = "\n".join([header, *(f"{row},owl" for row in rows)])
        table = put(tmp_path / ("tables" if told else "photos") / "t.csv", text.encode())
        catalog = list_labeled(with_options(table, tmp_path / "photos" if told else None, columns))
        return [catalog.path(row).resolve().relative_to(tmp_path / "photos").as_posix() for row in range(len(catalog))]

    return find


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(
    ("written", "file"),
    [
        (r"D:\Field work\south\card\IMG_1.JPG", 1),
        ("/mnt/old/north/card/img_1.jpg", 0),
        ("IMG_2.JPG", 2),
        ("IMG_2", 2),
        ("card/img_2", 2),
        ("south/card/IMG_1", 1),
        ("SOUTH/e\u0301%20F.PNG", 3),
        ("/data/local-files/?d=south%2F%C3%A9%20f.png", 3),
        ("https://bucket.example/v1/south/card/IMG_1.JPG?signature=a%2Fb", 1),
        ("5%25.png", 4),
        ("../photos/north/card/IMG_1.JPG", 0),
    ],
)
def test_a_path_is_matched_by_its_end(find, written, file, told):
    assert find(written, told=told) == [FILES[file]]


@pytest.mark.parametrize("written", ["IMG_1.JPG", "card/IMG_1", "C:/west/card/IMG_1.JPG"])
def test_two_matches_are_an_error(find, written):
    with pytest.raises(UserError, match=r"row 2: .* could be north/card/IMG_1.JPG or south/card/IMG_1.JPG"):
        find(written)


def test_an_id_that_fits_two_suffixes_is_an_error(find, tmp_path):
    put(tmp_path / "photos/north/card/IMG_2.png", 9)
    with pytest.raises(UserError, match="could be"):
        find("north/card/IMG_2")


@pytest.mark.parametrize(
    "rows",
    [
        ["D:/x/south/card/IMG_2.JPG"],  # its own folder is there
        ["north/card/IMG_1.JPG", "west/card/IMG_2.JPG"],  # the table knows north as another place
        ["D:/x/north/card/IMG_1.JPG", "D:/x/west/card/IMG_2.JPG"],
        ["east/IMG_2.JPG", "west/IMG_2.JPG"],
    ],
)
def test_a_missing_file_does_not_take_its_namesake(find, rows):
    with pytest.raises(UserError, match=r"no file|fits both"):
        find(*rows)


def test_a_renamed_folder_is_accepted_only_when_the_user_names_it(find):
    assert find("D:/dump/IMG_2.JPG") == [FILES[2]]
    with pytest.raises(UserError, match=r"add --images FOLDER. north/card/IMG_2.JPG has that name"):
        find("D:/dump/IMG_2.JPG", told=False)


def test_a_file_that_is_gone_from_among_its_neighbours_is_not_searched_for(find):
    with pytest.raises(UserError, match="row 3: there is no file"):
        find("5%25.png", "IMG_2.JPG", told=False)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("File,Folder", r"IMG_1.JPG,south\card", None),
        ("filename,path", "IMG_1.JPG,D:/x/south/card/", None),
        ("path,folder", "south/card/IMG_1.JPG,card", None),
        ("path,site", "card/IMG_1.JPG,south", "folder=site"),
    ],
)
def test_a_folder_column_joins_the_file(find, header, row, columns):
    assert find(row, header=f"{header},label", columns=columns) == [FILES[1]]


def test_our_own_tables_keep_their_paths_until_they_are_moved(find, tmp_path):
    own = {"header": "path,guess,reason,label", "columns": "label=guess"}
    assert find("../../away/south/card/IMG_1.JPG,a,b", **own) == [FILES[1]]
    beside = put(tmp_path / "tables/IMG_2.JPG", 7)
    table = put(tmp_path / "tables/next.csv", b"path,label,guess,reason\nIMG_2.JPG,owl,a,b")
    catalog = list_labeled(with_options(table, tmp_path / "photos", "label=guess"))
    assert (catalog.path(0), catalog.labels) == (beside, ["owl"])
