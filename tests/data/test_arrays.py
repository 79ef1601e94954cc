"""Arrays, tensors and Datasets give the pixels and labels of the same images as files."""

import json

import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder
from toy import QUICK_FIT, colours, write_folders

import tailwise
from tailwise.data.choose import choose_decoding
from tailwise.data.dataset import gather
from tailwise.data.decode import decode_batches
from tailwise.data.listing import list_images, list_labeled

IMAGES, LABELS = colours([3, 2, 1], 0)
TENSORS = torch.tensor(IMAGES).permute(0, 3, 1, 2)


class Listed(Dataset):
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        if isinstance(self.items[row], Exception):
            raise self.items[row]
        return self.items[row]


class Streamed(IterableDataset):
    def __iter__(self):
        return zip(IMAGES, LABELS, strict=True)


def pixels(catalog):
    (batch,) = decode_batches(catalog, 8, 99, choose_decoding(catalog))
    assert not any(batch.errors)
    return batch.pixels


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_folders(tmp_path_factory.mktemp("arrays"))


@pytest.mark.parametrize(
    "source",
    [
        (IMAGES, LABELS),
        (IMAGES / 255, LABELS.astype(float)),
        (IMAGES.transpose(0, 3, 1, 2), LABELS[:, None]),
        (list(map(Image.fromarray, IMAGES)), LABELS.tolist()),
        (list(TENSORS), pandas.Series(LABELS, index=LABELS + 7, dtype="Int64")),
        ((TENSORS / 255).requires_grad_(), torch.tensor(LABELS)),
        [(IMAGES[:2], LABELS[:2]), (IMAGES[2:], LABELS[2:])],
        ((IMAGES[:2], LABELS[:2]), (IMAGES[2:], LABELS[2:])),
        TensorDataset(TENSORS / 255, torch.tensor(LABELS)),
        Listed({"image": image, "label": label} for image, label in zip(IMAGES, LABELS, strict=True)),
        Listed(zip(TENSORS, LABELS, range(6), strict=True)),
        Streamed(),
    ],
)
def test_labeled_forms(source):
    catalog = list_labeled(source)
    assert catalog.labels == list("000112")
    np.testing.assert_array_equal(pixels(catalog), IMAGES)


@pytest.mark.parametrize(
    ("source", "count"),
    [
        (TENSORS, 6),
        (TENSORS[0], 1),
        (TensorDataset(TENSORS), 6),
        ([Listed(IMAGES[:2]), IMAGES[2]], 3),
        (tuple(IMAGES[:2]), 2),
    ],
)
def test_unlabeled_forms(source, count):
    np.testing.assert_array_equal(pixels(list_images(source)), IMAGES[:count])


def test_a_stack_of_grey_images():
    np.testing.assert_array_equal(pixels(list_labeled((TENSORS[:3, 0], ["a", "b", "a"])))[..., 2], IMAGES[:3, ..., 0])


@pytest.mark.parametrize("labels", [[0, 0, -1, 1, None, 1], ["a", "a", "", "b", float("nan"), "b"]])
def test_images_with_no_label_join_the_pool(labels):
    dataset = gather((IMAGES, labels))
    assert (dataset.labels.tolist(), dataset.pool.names) == ([0, 0, 1, 1], ["2", "4"])


def test_a_pools_labels_are_not_read():
    dataset = gather((IMAGES[:4], LABELS[:4]), Listed((image, [object(), 2]) for image in IMAGES[4:]))
    assert (dataset.classes, dataset.pool.labels) == (["0", "1"], ["", ""])


def test_class_numbers_take_their_names(root):
    folder = ImageFolder(root / "test")
    assert list_labeled(Subset(ConcatDataset([folder, folder]), [0, 5, 29])).labels == ["007", "fox", "heron"]
    renumbered = ImageFolder(root / "test", target_transform=lambda label: 2 - label)
    assert list_labeled(Subset(renumbered, [0, 14])).labels == ["2", "0"]
    other = ImageFolder(root / "test")
    other.classes = ["fox", "heron", "owl"]
    with pytest.raises(tailwise.UserError, match="number their classes differently"):
        list_labeled(ConcatDataset([folder, other]))


def test_an_item_that_fails_is_left_out_and_named():
    dataset = gather(Listed([*zip(IMAGES, LABELS, strict=True), KeyError("gone")]))
    assert dataset.skipped == [("Listed/6", "unreadable: the Dataset raised KeyError: 'gone'")]


def test_transforms_that_tailwise_makes_itself(root, caplog):
    with pytest.raises(tailwise.UserError, match="random transforms"):
        list_labeled(ImageFolder(root / "labeled", transforms.RandomRotation(90)))
    list_labeled(ImageFolder(root / "labeled", transforms.ToTensor()))
    assert not caplog.text
    list_images(ImageFolder(root / "test", transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])))
    assert "look normalised" in caplog.text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((IMAGES, LABELS[:5]), "6 images but 5 labels"),
        ((IMAGES, np.eye(3)[LABELS]), "argmax"),
        ((IMAGES.reshape(6, -1), LABELS), "TailwiseClassifier"),
        (IMAGES, r"a tuple \(images, labels\)"),
        (DataLoader(TensorDataset(TENSORS)), r"\.dataset"),
        (TensorDataset(TENSORS), "TensorDataset has no labeled images"),
        (Listed([("a.png", 0)]), "its image is a str"),
    ],
)
def test_a_slip_is_named(source, message):
    with pytest.raises(tailwise.UserError, match=message):
        list_labeled(source)


def test_a_fit_on_datasets_gives_the_model_of_the_folders(root, tmp_path):
    options = QUICK_FIT | {"steps": 20, "set": QUICK_FIT["set"] | {"trial.share": 0}}
    labeled, test = (ImageFolder(root / name, transforms.ToTensor()) for name in ("labeled", "test"))
    pool = Listed(map(Image.open, sorted((root / "pool").iterdir())))
    model = tailwise.fit(labeled, pool, val=test, out=tmp_path / "sets", **options)
    files = tailwise.fit(root / "labeled", root / "pool", val=root / "test", out=tmp_path / "files", **options)
    first, second = (json.loads((each.run / "model.json").read_bytes())["sha256"] for each in (model, files))
    assert first == second
    np.testing.assert_array_equal(model.predict_proba(test), files.predict_proba(root / "test"))
    assert model.evaluate(test) == files.evaluate(root / "test")
    assert model.count(pool)["count"].tolist() == files.count(root / "pool")["count"].tolist()
    model.predict_to_csv(pool, tmp_path / "pool.csv")
    assert len(pandas.read_csv(tmp_path / "pool.csv")) == len(pool) and len(model.suggest(pool, 5)) == 5
