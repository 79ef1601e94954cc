import errno
import io
import tempfile

from tailwise.predictors import scoring


class FullDisk(io.FileIO):
    """Like a real one, it lets a file grow sparsely, and refuses only the blocks."""

    def write(self, data):
        if len(data) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data)


def test_suggest_says_that_the_cache_disk_is_full(tailwise, job, root, tmp_path, monkeypatch):
    run = job("probe").whole / "out"
    monkeypatch.setattr(scoring, "MEMORY_CELLS", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FullDisk(tmp_path / "scratch", "w+"))
    assert "disk is full" in tailwise("suggest", run, root / "pool", "--out", "c.csv", status=1)
