"""The readers, on small files written to the official layouts."""

import hashlib
import io
import json
import pickle
import shutil
import struct
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tailwise.bench.archives import imagenet127
from tailwise.bench.cells import parse_cell
from tailwise.bench.corpus import load_corpus
from tailwise.core.errors import UserError
from tailwise.data.decode import content_keys, decode_image

NAMES = [f"class{number}" for number in range(10)]
MAMMAL = "n01861778"


def pictures(count, side, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), np.uint8)


def planes(images):
    """A row holds the red plane, then the green, then the blue, each row by row."""
    return np.array([np.concatenate([image[:, :, colour].ravel() for colour in range(3)]) for image in images])


def python2_batch(images, key, labels):
    """The opcodes that Python 2 wrote, in which an array's bytes are a string."""

    def text(value):
        return b"T" + struct.pack("<i", len(value)) + value

    def numbers(*values):
        return b"".join(b"J" + struct.pack("<i", value) for value in values)

    data = planes(images)
    dtype = (
        b"cnumpy\ndtype\n" + text(b"u1") + b"K\x00K\x01\x87R(K\x03" + text(b"|") + b"NNN" + numbers(-1, -1, 0) + b"tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b") + b"\x87R"
    array += b"(K\x01" + numbers(*data.shape) + b"\x86" + dtype + b"\x89" + text(data.tobytes()) + b"tb"
    return b"\x80\x02}(" + text(b"data") + array + text(key.encode()) + b"](" + numbers(*labels) + b"eu."


def write_tar(path, members):
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return path


def cifar10(folder, **replaced):
    batches = {f"data_batch_{n}": python2_batch(pictures(10, 32, n), "labels", range(10)) for n in (3, 1, 5, 2, 4)}
    batches["test_batch"] = python2_batch(pictures(10, 32, 9), "labels", range(9, -1, -1))
    batches["batches.meta"] = pickle.dumps({"label_names": NAMES}, 2)
    members = {f"cifar-10-batches-py/{name}": content for name, content in (batches | replaced).items() if content}
    return write_tar(folder / "cifar-10-python.tar.gz", members)


def pixels(catalog, side):
    return np.array([decode_image(catalog.read(row), side) for row in range(len(catalog))])


def parquet(path, images, labels, names=None, column="label"):
    def encoded(image):
        Image.fromarray(image).save(buffer := io.BytesIO(), "PNG")
        return {"bytes": buffer.getvalue(), "path": None}

    table = pa.table({"img": list(map(encoded, images)), column: labels})
    notes = {"huggingface": json.dumps({"info": {"features": {column: {"names": names}}}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata(notes if names else None), path)


@pytest.mark.parametrize("given", ["archive", "its folder", "unpacked"])
def test_cifar10(tmp_path, given):
    archive = cifar10(tmp_path)
    if given == "unpacked":
        shutil.unpack_archive(archive, tmp_path, filter="data")
        archive.unlink()
    before = sorted(tmp_path.rglob("*"))
    corpus = load_corpus("cifar10", 32, archive if given == "archive" else tmp_path)
    assert np.array_equal(pixels(corpus.train, 32), np.concatenate([pictures(10, 32, n) for n in range(1, 6)]))
    assert (corpus.train.labels, corpus.test.labels) == (NAMES * 5, NAMES[::-1])
    assert sorted(tmp_path.rglob("*")) == before


def test_cifar100_takes_the_fine_labels(tmp_path):
    images, names = pictures(100, 32), [f"{number:03}" for number in range(100)]
    batch = pickle.dumps({"data": planes(images), "fine_labels": list(range(100)), "coarse_labels": [0] * 100}, 2)
    meta = pickle.dumps({"fine_label_names": names, "coarse_label_names": ["all"]}, 2)
    members = {"cifar-100-python/train": batch, "cifar-100-python/test": batch, "cifar-100-python/meta": meta}
    corpus = load_corpus("cifar100", 32, write_tar(tmp_path / "cifar-100-python.tar.gz", members))
    assert corpus.train.labels == names
    assert np.array_equal(pixels(corpus.test, 32), images)


def test_stl10_agrees_with_torchvision(tmp_path, monkeypatch):
    from torchvision.datasets import STL10

    (folder := tmp_path / "stl10_binary").mkdir()
    for seed, (part, count) in enumerate({"train": 20, "test": 10, "unlabeled": 7}.items()):
        (folder / f"{part}_X.bin").write_bytes(pictures(count, 96, seed).tobytes())
        (folder / f"{part}_y.bin").write_bytes(bytes(1 + number % 10 for number in range(count)))
    (folder / "class_names.txt").write_text("\n".join(NAMES) + "\n")
    monkeypatch.setattr(STL10, "_check_integrity", lambda self: True)
    corpus = load_corpus("stl10", 32, tmp_path)
    for part in ("train", "test", "unlabeled"):
        oracle, ours = STL10(tmp_path, part), getattr(corpus, part)
        assert np.array_equal(pixels(ours, 96), [np.array(image) for image, _ in oracle])
        assert ours.labels == [[*NAMES, ""][label] for label in oracle.labels]
    dataset, _ = corpus.cut(parse_cell("stl10-n2-r2"), 0)
    assert (np.bincount(dataset.labels).tolist(), len(dataset.pool)) == ([2] + [1] * 9, 7)


@pytest.mark.parametrize(("side", "suffix"), [(32, ""), (64, ".npz")])
def test_downsampled_imagenet(tmp_path, side, suffix):
    def batch(first, count):
        images, labels = np.full((count, side, side, 3), (first // 100, 7, 9), np.uint8), range(first, first + count)
        if not suffix:
            return python2_batch(images, "labels", labels)
        np.savez(buffer := io.BytesIO(), data=planes(images), labels=labels)
        return buffer.getvalue()

    with zipfile.ZipFile(tmp_path / f"Imagenet{side}_train.zip", "w") as archive:
        for number in range(10):
            archive.writestr(f"train_data_batch_{number + 1}{suffix}", batch(1 + 100 * number, 100))
    with zipfile.ZipFile(tmp_path / f"Imagenet{side}_val.zip", "w") as archive:
        archive.writestr(f"val_data{suffix}", batch(1, 3))
    corpus = load_corpus("imagenet127", side, tmp_path)
    assert corpus.test.labels == [MAMMAL] * 3  # label 1 is the kit fox
    assert sorted(np.bincount(corpus.labels))[::-1][:5] == [218, 124, 92, 59, 57]
    assert decode_image(corpus.train.read(999), side)[0, 0].tolist() == [9, 7, 9]
    dataset, _ = corpus.cut(parse_cell("imagenet127"), 0)
    assert (dataset.labeled.labels.count(MAMMAL), dataset.pool.labels.count(MAMMAL)) == (22, 196)


def test_imagenet_parquet_is_numbered_in_sorted_synset_order(tmp_path):
    images, names = pictures(1000, 1), [f"name {number}" for number in range(1000)]
    parquet(tmp_path / "data" / "train-00000-of-00001.parquet", images, list(range(1000)), names)
    parquet(tmp_path / "data" / "validation-00000-of-00001.parquet", images[:2], [0, 278], names)
    parquet(tmp_path / "data" / "test-00000-of-00001.parquet", images[:1], [-1], names)
    assert load_corpus("imagenet127", 32, tmp_path).test.labels == [
        imagenet127()["n01440764"],
        MAMMAL,
    ]  # tench, kit fox


def test_hugging_face_shards(tmp_path):
    images, names = pictures(100, 4), [f"{number:03}" for number in range(100)]
    for name, rows in (("train-00000-of-00002", range(60)), ("train-00001-of-00002", range(60, 100)), ("test", [5])):
        parquet(tmp_path / "cifar100" / f"{name}.parquet", images[rows], list(rows), names, "fine_label")
    corpus = load_corpus("cifar100", 32, tmp_path)
    assert (corpus.train.labels, corpus.test.labels) == (names, ["005"])
    assert np.array_equal(pixels(corpus.train, 4), images)
    with pytest.raises(UserError, match="is not cifar10, which has 10 classes"):
        load_corpus("cifar10", 32, tmp_path / "cifar100")


def test_a_pickled_object_is_refused_and_never_built(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    with pytest.raises(UserError, match=r"io\.open, and only arrays are read"):
        load_corpus("cifar10", 32, cifar10(tmp_path, test_batch=pickle.dumps({"data": Trap()}, 2)))
    assert not (tmp_path / "sprung").exists()


def test_incomplete_and_damaged_archives(tmp_path):
    with pytest.raises(UserError, match="lacks data_batch_4"):
        load_corpus("cifar10", 32, cifar10(tmp_path, data_batch_4=None))
    archive = cifar10(tmp_path)
    archive.write_bytes(archive.read_bytes()[:50_000])
    with pytest.raises(UserError, match="damaged"):
        load_corpus("cifar10", 32, archive)
    with pytest.raises(UserError, match="no train part of stl10"):
        load_corpus("stl10", 32, tmp_path)
    with pytest.raises(UserError, match="cannot be downloaded"):
        load_corpus("imagenet127", 32, None)


@pytest.fixture
def address(tmp_path, monkeypatch):
    """Of a server on the loopback interface, for the files in `tmp_path`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_checked_and_happens_once(tmp_path, monkeypatch, address):
    from torchvision.datasets import CIFAR10

    archive = cifar10(tmp_path)
    md5 = hashlib.md5(archive.read_bytes()).hexdigest()

    def load(path, md5):
        monkeypatch.setattr(CIFAR10, "url", f"{address}/{path.name}")
        monkeypatch.setattr(CIFAR10, "tgz_md5", md5)
        return load_corpus("cifar10", 32, None).digest

    for faulty in ((tmp_path / "absent.tar.gz", md5), (archive, "0" * 32)):
        with pytest.raises(UserError, match=r"Cannot download .* --data"):
            load(*faulty)
    first = load(archive, md5)
    archive.unlink()
    assert load(archive, md5) == first


def test_a_labeled_folder_gives_a_fifth_for_testing_and_no_copy_leaks(colours, tmp_path):
    folder = shutil.copytree(colours, tmp_path / "copies")
    for image in list((folder / "red").iterdir()):
        shutil.copy(image, image.with_stem(f"{image.stem} copy"))
    corpus = load_corpus("colours", 8, folder)
    assert (np.bincount(corpus.labels).tolist(), len(corpus.test)) == ([32] * 4, 32)
    assert not set(content_keys(corpus.train)) & set(content_keys(corpus.test))


def test_groups_are_held_out_whole(colours, tmp_path):
    rows = [f"{path},{path.parent.name},site{int(path.stem) % 10}" for path in sorted(colours.glob("*/*"))]
    (tmp_path / "sites.csv").write_text("\n".join(["path,label,group", *rows]))
    corpus = load_corpus("sites", 8, tmp_path)
    assert (len(set(corpus.train.groups)), len(set(corpus.test.groups) - set(corpus.train.groups))) == (8, 2)


def test_missing_and_unknown_classes(colours):
    dataset, rows = load_corpus("colours", 8, colours).cut(parse_cell("colours-n8-m16-r2-missing1-unknown1"), 0)
    pooled = set(dataset.pool.labels)
    assert set(dataset.labeled.labels) == set(dataset.val.labels) == set(dataset.classes)
    assert (len(dataset.classes), len(pooled - set(dataset.classes)), len(set(dataset.classes) - pooled)) == (3, 1, 1)
    assert [dataset.classes[label] for label in dataset.labels] == dataset.labeled.labels
    assert len(rows["pool"]) == len(dataset.pool)


def test_real_parquet(shared):
    dataset, _ = load_corpus("cifar10", 32, shared / "data").cut(parse_cell("cifar10-reversed"), 0)
    assert (len(dataset.labeled), len(dataset.pool), len(dataset.val)) == (1236, 9922, 10_000)
    assert (dataset.labeled.labels.count("truck"), dataset.pool.labels.count("truck")) == (5, 4000)
