import pytest
from pictures import encoded, noisy, put

from tailwise.core.errors import UserError
from tailwise.data import labels, limits
from tailwise.data.listing import list_images, list_labeled


def test_every_file_is_an_image_or_counted(tmp_path):
    images = ["a/x.JPG", "b c/x.JPG", "scan/1.2.840.113619", "scan/IM0001", "лиса/深/y.png"]
    hidden = [".DS_Store", "a/._x.JPG", ".ipynb_checkpoints/x.png", "__MACOSX/a/x.JPG", "a/Thumbs.db"]
    for number, name in enumerate([*images, *hidden, "raw.CR2"]):
        put(tmp_path / name, number)
    put(tmp_path / "README", b"notes")
    catalog = list_images(tmp_path)
    assert catalog.names == images
    assert catalog.ignored == {"hidden files and folders": 5, ".cr2 files": 1, "files that are not images": 1}
    assert catalog.read(4) == encoded(noisy(4))


def test_links_are_followed_once_and_loops_not_at_all(tmp_path, symlinks):
    root = tmp_path / "labeled"
    for number, name in enumerate(["labeled/a/1.png", "labeled/b/2.png", "elsewhere/c/3.png", "test/4.png"]):
        put(tmp_path / name, number)
    links = {
        "a/loop": root,
        "a/up": tmp_path,
        "a/to_b": root / "b",
        "c": tmp_path / "elsewhere/c",
        "self": root / "self",
    }
    for name, target in {**links, "b/gone.png": tmp_path / "nowhere"}.items():
        (root / name).symlink_to(target, target_is_directory=not name.endswith(".png"))
    catalog = list_labeled(root)
    assert catalog.names == ["a/1.png", "b/2.png", "b/gone.png", "c/3.png"]
    assert catalog.labels == ["a", "b", "b", "c"]


def test_class_is_the_top_folder(tmp_path, caplog):
    for number, name in enumerate(["007/1.png", "cafe\u0301/site/2.png", "loose.png"]):
        put(tmp_path / name, number)
    (tmp_path / "owl").mkdir()
    assert list_labeled(tmp_path).labels == ["007", "café", ""]
    assert "'owl' is not a class" in caplog.text


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        (["1.png"], "", "one subfolder per class"),
        (["train/a/1.png", "test/b/2.png"], "", "has only 'a'.* together: .*train .*test"),
        (["train/images/1.png", "test/images/2.png"], "", "Give its label table"),
        (["red fox/1.png", "Red_Fox/2.png"], "", "nearly the same"),
        (["a/1.cr2"], "", r"\.cr2 files: 1"),
        ([], "absent", "no file or folder"),
        (["1.png"], "1.png", "neither a folder of classes nor a table"),
        (["x.xls"], "x.xls", "Save it as .xlsx"),
        (["x.xlsx"], "x.xlsx", "no Excel file"),
        (["x.parquet"], "x.parquet", "no Parquet file"),
        (["x.csv"], "x.csv", "not UTF-8"),
    ],
)
def test_what_is_not_labeled_data_is_refused(tmp_path, files, given, message):
    for name in files:
        put(tmp_path / name, 0)
    with pytest.raises(UserError, match=message):
        list_labeled(tmp_path / given)


def test_one_file_and_no_files(tmp_path):
    with pytest.raises(UserError, match="no images"):
        list_images(tmp_path)
    assert list_images(put(tmp_path / "sub/a.png", 0)).names == ["a.png"]


def test_limits_on_rows_and_classes(tmp_path, monkeypatch):
    for number in range(4):
        put(tmp_path / f"{number}/a.png", number)
    table = put(tmp_path / "t.csv", b"path\n" + b"absent.png\n" * 4)
    monkeypatch.setattr(labels, "MAX_CLASSES", 3)
    with pytest.raises(UserError, match="4 classes; the limit is 3"):
        list_labeled(tmp_path)
    monkeypatch.setattr(limits, "MAX_IMAGES", 3)
    for source in (tmp_path, table):
        with pytest.raises(UserError, match="more than 3 rows or images"):
            list_images(source)
