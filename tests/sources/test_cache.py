import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from tailwise.sources.cache import EmbeddingCache

WRITER = """
import sys, numpy as np
from tailwise.sources.cache import EmbeddingCache
cache = EmbeddingCache(b"a", 64)
for start in range(int(sys.argv[1]), 10**9, 200):
    keys = np.arange(start, start + 100, dtype=np.uint64)
    cache.put(keys, np.tile(keys[:, None] % 1000, 64))
    print(cache.usable, flush=True)
"""


def filled(count=2000):
    keys, cache = np.arange(count, dtype=np.uint64) << np.uint64(8), EmbeddingCache(b"a", 8)
    vectors = np.random.default_rng(0).normal(size=(count, 8)).astype(np.float16)
    cache.put(keys, vectors)
    return cache, keys, vectors


def test_vectors_come_back_by_key_and_only_in_their_namespace():
    _, keys, vectors = filled()
    got, found = EmbeddingCache(b"a", 8).get(np.append(keys[::-1], np.uint64(7)))
    assert np.array_equal(got[:-1], vectors[::-1])
    assert found.tolist() == [True] * len(keys) + [False]
    assert not EmbeddingCache(b"b", 8).get(keys)[1].any()


def test_a_damaged_entry_is_a_miss_and_can_be_replaced():
    cache, keys, vectors = filled(3)
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute("UPDATE embeddings SET vector = zeroblob(16) WHERE id = 2")
    assert cache.get(keys)[1].tolist() == [True, False, True]
    cache.put(keys[1:2], vectors[1:2])
    assert np.array_equal(cache.get(keys)[0], vectors)


def test_a_damaged_file_is_started_again():
    cache, keys, vectors = filled()
    cache.path.write_bytes(cache.path.read_bytes()[:20_000])
    assert not cache.get(keys)[1].any()
    cache.put(keys, vectors)
    assert np.array_equal(cache.get(keys)[0], vectors)


def test_work_goes_on_where_no_cache_can_be_written(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "file"))
    cache, keys, _ = filled()
    assert not cache.get(keys)[1].any()
    assert caplog.text.count("Going on without the cache") == 1


def test_the_oldest_entries_make_room(monkeypatch):
    monkeypatch.setenv("TAILWISE_CACHE_GB", "0.0005")
    cache, keys = EmbeddingCache(b"a", 500), np.arange(2000, dtype=np.uint64)
    for batch in np.split(keys, 20):
        cache.put(batch, np.ones((len(batch), 500)))
    found = cache.get(keys)[1]
    assert found[-200:].all()
    assert not found[:1000].any()
    assert cache.path.stat().st_size < 800_000


def test_two_writers_that_are_killed_leave_whole_entries():
    command = [sys.executable, "-c", WRITER]
    writers = [subprocess.Popen([*command, str(start)], stdout=subprocess.PIPE, text=True) for start in (0, 100)]
    try:
        reports = [writer.stdout.readline() for writer in writers for _ in range(5)]
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert reports == ["True\n"] * 10
    keys = np.arange(20_000, dtype=np.uint64)
    vectors, found = EmbeddingCache(b"a", 64).get(keys)
    assert found[:1000].all()
    assert (vectors[found] == keys[found, None] % 1000).all()


@pytest.mark.posix  # file modes
def test_only_the_owner_can_read_the_cache():
    cache, keys, _ = filled(3)
    assert cache.path.stat().st_mode & 0o077 == 0
    cache.path.chmod(0o644)  # as an earlier release left it
    assert cache.get(keys)[1].all() and cache.path.stat().st_mode & 0o077 == 0


def test_a_locked_cache_is_waited_for_once(monkeypatch):
    cache, keys, vectors = filled(3)
    attempts, connect = [], sqlite3.connect
    with closing(connect(cache.path)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        monkeypatch.setattr(sqlite3, "connect", lambda path, timeout: attempts.append(path) or connect(path, timeout=0))
        for _ in range(3):
            cache.put(keys, vectors)
    assert len(attempts) == 1
