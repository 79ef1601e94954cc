"""Embeddings on disk, in one SQLite file that all runs share.

SQLite's transactions make it safe under a kill and between processes; a checksum catches damage inside an entry. The
cache only saves time, so when it cannot be used the work goes on without it.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import cache_dir
from tailwise.core.progress import log

FILE_NAME = "embeddings-v1.sqlite"
LIMIT_VARIABLE, DEFAULT_LIMIT_GB = "TAILWISE_CACHE_GB", 8
_PATIENCE = 10  # seconds; another job's write takes milliseconds
_KEYS_PER_QUERY = 900  # under every SQLite's limit on parameters
_SETUP = """
    PRAGMA page_size = 16384;
    CREATE TABLE IF NOT EXISTS embeddings (id INTEGER PRIMARY KEY, key BLOB UNIQUE, checksum INTEGER, vector BLOB);
"""
_DROP_OLDEST_TENTH = """
    DELETE FROM embeddings WHERE id <= (9 * (SELECT min(id) FROM embeddings) + (SELECT max(id) FROM embeddings)) / 10
"""


class EmbeddingCache:
    """float16 vectors by image content, for one `namespace`: a hash of weights and preprocessing."""

    def __init__(self, namespace: bytes, width: int) -> None:
        self.namespace, self.width = namespace, width
        self.path = cache_dir() / FILE_NAME
        self.usable = True
        try:
            self.limit = float(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB) * 1e9
        except ValueError:
            raise UserError(f"{LIMIT_VARIABLE} must be a number of gigabytes.") from None

    def get(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors, and which of them were found. The others are zero."""
        vectors, found = np.zeros((len(keys), self.width), "<f2"), np.zeros(len(keys), bool)
        names = self._names(keys)
        for start in range(0, len(names), _KEYS_PER_QUERY):
            asked = names[start : start + _KEYS_PER_QUERY]
            whole = self._read(asked)
            for row, name in enumerate(asked, start):
                if name in whole:
                    vectors[row], found[row] = np.frombuffer(whole[name], "<f2"), True
        return vectors, found

    def put(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        if not self.usable:
            return
        blobs = map(bytes, vectors.astype("<f2"))
        entries = [(name, zlib.crc32(name + blob), blob) for name, blob in zip(self._names(keys), blobs, strict=True)]
        with self._guard(), closing(self._connect()) as database, database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (NULL, ?, ?, ?)", entries)
            while _bytes_used(database) > self.limit and database.execute(_DROP_OLDEST_TENTH).rowcount:
                pass

    def _read(self, names: Sequence[bytes]) -> dict[bytes, bytes]:
        query = f"SELECT key, checksum, vector FROM embeddings WHERE key IN ({','.join('?' * len(names))})"
        if self.usable:
            with self._guard(), closing(self._connect()) as database:
                return {
                    name: blob
                    for name, checksum, blob in database.execute(query, names)
                    if isinstance(blob, bytes) and zlib.crc32(name + blob) == checksum
                }
        return {}

    def _names(self, keys: np.ndarray) -> list[bytes]:
        # Sliced from the raw bytes, as numpy drops a byte string's trailing zeros.
        raw, size = keys.tobytes(), keys.itemsize
        return [self.namespace + raw[start : start + size] for start in range(0, len(raw), size)]

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Embeddings say much about their images, so they are the owner's alone.
        if not self.path.exists():
            self.path.touch(0o600)
        with suppress(PermissionError):  # someone else's, or on a disk without modes
            self.path.chmod(0o600)
        database = sqlite3.connect(self.path, timeout=_PATIENCE)
        try:
            database.executescript(_SETUP)
        except sqlite3.Error:
            database.close()
            raise
        return database

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            if self.usable:
                log.warning(f"Going on without the cache at {self.path} ({error}). TAILWISE_CACHE can name another.")
            self.usable = False
        except sqlite3.DatabaseError:
            log.warning(f"The cache at {self.path} is damaged. Starting a new one.")
            with suppress(OSError):
                self.path.unlink()


def _bytes_used(database: sqlite3.Connection) -> int:
    names = ("page_count", "freelist_count", "page_size")
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return (pages - free) * size
