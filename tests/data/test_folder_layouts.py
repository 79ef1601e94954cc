"""Folders as tools and people lay them out."""

import io

import numpy as np
import pytest
from pictures import put

from tailwise.api.check import check
from tailwise.core.errors import UserError
from tailwise.data.decode import decode_image
from tailwise.data.listing import list_images


@pytest.fixture
def laid_out(tmp_path):
    def laid_out(*names, **options):
        for seed, name in enumerate(names):
            put(tmp_path / (name if "." in name else f"{name}/{seed}.png"), seed)
        return check(tmp_path, **options)

    return laid_out


def crossed(outer, inner):
    return [f"{first}/{second}" for first in outer for second in inner]


@pytest.mark.parametrize(
    ("sites", "level"),
    [(["Site North", "Site South"], 2), (["2023-04-01", "2023-04-02"], 2), (["CT01/cam1", "CT02/cam1"], 3)],
)
def test_classes_below_stations(laid_out, sites, level):
    found = laid_out(*crossed(sites, ["owl", "hare"]))
    assert (found.labeled, found.groups, found.inputs[0].folder_level) == ({"hare": 2, "owl": 2}, 2, level)


def test_where_either_level_could_be_the_class_the_first_is_taken_with_a_warning(laid_out):
    found = laid_out(*crossed(["ridge", "marsh"], ["owl", "hare"]))
    assert set(found.labeled) == {"ridge", "marsh"} and "--columns label=folder:2" in found.notes[0]
    found = laid_out(columns="label=folder:2")
    assert (set(found.labeled), found.groups, found.notes) == ({"owl", "hare"}, 2, [])
    assert laid_out(columns="label=folder:1").notes == []


def test_numbered_classes_below_numbered_patients_raise_a_doubt(laid_out):
    assert "--columns label=folder:2" in laid_out(*crossed(["1041", "1042"], ["0", "1"])).notes[0]


@pytest.mark.parametrize("inner", [["100CANON", "101CANON"], ["camera a", "camera b"]])
def test_cards_and_cameras_below_classes_raise_no_doubt(laid_out, inner):
    found = laid_out(*crossed(["owl", "hare"], inner))
    assert (set(found.labeled), found.notes) == ({"owl", "hare"}, [])


@pytest.mark.parametrize("name", ["Unlabelled", "_unlabeled", "no label", "_unsure/owl"])
def test_a_folder_of_unlabeled_images_joins_the_pool(laid_out, name):
    found = laid_out("owl", "hare", name)
    assert (set(found.labeled), found.pool) == ({"owl", "hare"}, 1)


@pytest.mark.parametrize(
    "folders", [crossed(["Train", "val", "test"], ["owl", "hare"]), crossed(["owl", "hare"], ["train", "val", "test"])]
)
def test_val_and_test_folders_are_held_out(laid_out, folders):
    found = laid_out(*folders, "unlabeled")
    assert (found.labeled, found.validation, found.pool) == ({"hare": 1, "owl": 1}, {"hare": 2, "owl": 2}, 1)


@pytest.mark.parametrize("test", ["test", "test/unknown"])
def test_a_test_folder_without_the_classes_joins_the_pool(laid_out, test):
    found = laid_out("train/owl", "train/hare", test, "ground_truth/owl")
    assert (found.validation, found.pool, found.problems) == (None, 1, [])
    assert any("ground_truth" in note for note in found.notes)


def test_train_can_be_a_class(laid_out):
    assert set(laid_out("train", "bus", "pool").labeled) == {"train", "bus", "pool"}


def test_masks_are_left_out_and_counted(laid_out, tmp_path):
    masks = ["a/1_mask.png", "a/1_mask_2.png", "b/masks/2.png"]
    found = laid_out("a/1.jpg", "a/face_mask.png", "b/images/2.png", "mask/2.png", *masks)
    assert (found.labeled, found.ignored) == ({"a": 2, "b": 1, "mask": 1}, {"masks": 3})
    assert len(list_images(tmp_path)) == 4


def test_a_folders_own_table_gives_its_labels(laid_out, tmp_path):
    for part in ("train", "test"):
        put(tmp_path / part / "metadata.csv", b"file_name,label\nmon/1.png,owl\ntue/2.png,hare")
    found = laid_out(*crossed(["train", "test"], ["mon/1.png", "tue/2.png"]), "train/tue/3.png")
    assert (found.labeled, found.validation, found.pool) == ({"hare": 1, "owl": 1}, {"hare": 1, "owl": 1}, 1)


def test_a_table_of_captions_leaves_the_labels_to_the_folders(laid_out, tmp_path):
    put(tmp_path / "metadata.csv", b"file_name,text\n1.png,an owl at dusk")
    with pytest.raises(UserError, match="path=file_name,label=text"):
        laid_out("1.png")
    assert set(laid_out("1.png", "owl", "hare").labeled) == {"owl", "hare"}


@pytest.mark.parametrize("implicit", [True, False])
def test_dicom_without_a_preamble_or_under_any_suffix(tmp_path, implicit):
    pydicom = pytest.importorskip("pydicom")
    scan, bare, whole = pydicom.Dataset(), io.BytesIO(), io.BytesIO()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(np.arange(64, dtype=np.uint8).reshape(8, 8), "MONOCHROME2", 8)
    scan.save_as(whole, enforce_file_format=True)
    del scan.file_meta
    pydicom.dcmwrite(bare, scan, implicit_vr=implicit, little_endian=True)
    for name, content in {"I1": bare, "2.MR4": bare, "3.sdc": whole, "DICOMDIR": whole}.items():
        put(tmp_path / name, content.getvalue())
    put(tmp_path / "4.sdc", b"notes")
    catalog = list_images(tmp_path)
    assert catalog.names == ["2.MR4", "3.sdc", "I1"]
    for row in range(3):
        assert decode_image(catalog.read(row), 8)[..., 0].ravel().tolist() == list(range(64))
