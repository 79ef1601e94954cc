import numpy as np
import torch
from pictures import encoded, put
from tiny_backbone import tiny_backbone

from tailwise.data.decode import content_keys
from tailwise.data.decoding import EMPTY, Decoding
from tailwise.data.listing import list_images
from tailwise.encoders.backbones import load_pretrained
from tailwise.sources import embed
from tailwise.sources.embed import Embedder


def embedder(tmp_path, size=28, seed=0, decoding=EMPTY):
    made = Embedder(load_pretrained(str(tiny_backbone(tmp_path / "model", seed)), size), torch.device("cpu"), decoding)
    made.engine.batch_size = 2
    return made


def pictures(folder, seeds):
    for number, seed in enumerate(seeds):
        put(folder / f"{number:02}.png", seed)
    return list_images(folder)


def test_only_new_content_is_embedded_and_rows_stay_aligned(tmp_path, monkeypatch):
    monkeypatch.setattr(embed, "_WINDOW", 5)
    first = embedder(tmp_path).collect(pictures(tmp_path / "a", [0, 1, 2, 3]), "")
    again, renamed = embedder(tmp_path), pictures(tmp_path / "b", [3, 7, b"not an image", 0, 8, 9, 1])
    parts = list(again.stream(renamed))
    features = np.concatenate([part.features for part in parts])
    assert again.computed == 4
    assert np.concatenate([part.rows for part in parts]).tolist() == list(range(7))
    assert [bool(error) for part in parts for error in part.errors] == [row == 2 for row in range(7)]
    assert np.array_equal(features[[0, 3, 6]], first.features[[3, 0, 1]])
    assert len(np.unique(features, axis=0)) == 7
    assert again.cached(renamed).tolist() == [row != 2 for row in range(7)]


def test_other_weights_sizes_and_number_formats_do_not_share_entries(tmp_path):
    catalog = pictures(tmp_path / "a", [0, 1])
    embedder(tmp_path).collect(catalog, "")
    assert embedder(tmp_path).cached(catalog).all()
    other_format = embedder(tmp_path)
    other_format.engine.name = "float8"
    for other in (embedder(tmp_path, size=42), embedder(tmp_path, seed=1), other_format):
        assert not other.cached(catalog).any()


def test_a_file_replaced_after_hashing_is_cached_under_its_new_bytes(tmp_path):
    catalog, worker = pictures(tmp_path / "a", [0]), embedder(tmp_path)
    content_keys(catalog)
    put(tmp_path / "a/00.png", 1)
    worker.collect(catalog, "")
    assert worker.cached(pictures(tmp_path / "b", [0, 1])).tolist() == [False, True]


def test_each_scale_gives_its_own_embedding(tmp_path):
    deep = pictures(tmp_path / "deep", [encoded(np.full((8, 8), 1000, np.uint16))])
    for white, level in ((2048, 125), (4096, 62)):
        worker = embedder(tmp_path, decoding=Decoding((("uint16", 0, white),)))
        twin = pictures(tmp_path / "twin", [encoded(np.full((8, 8), level, np.uint8))])
        assert np.array_equal(worker.collect(deep, "").features, worker.collect(twin, "").features)


def test_a_deadline_stops_after_the_least_rows_and_keeps_the_work(tmp_path):
    catalog, worker = pictures(tmp_path / "a", range(10)), embedder(tmp_path)
    assert len(worker.collect(catalog, "", deadline=0, least=3).features) == 4
    assert worker.cached(catalog).sum() == 4
