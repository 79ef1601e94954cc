import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pictures import put

from tailwise.api import prediction_writer
from tailwise.api.prediction_writer import write_predictions
from tailwise.core import ranks
from tailwise.core.errors import UserError
from tailwise.data.listing import list_images
from tailwise.data.sheets import claim_table

LEFT = {"p.csv", ".p.csv.tailwise"}
WHOLE = (
    "path,label,confidence,error,odd\n../pool/0.png,'=cat,0.25,,false\n../pool/1.png,'=cat,0.25,,true\n"
    "../pool/2.png,,,damaged,\n../pool/3.png,'=cat,0.25,,true\n../pool/4.png,'=cat,0.25,,false\n"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Predicts an image a batch, and returns the names that it was asked for."""
    monkeypatch.setattr(prediction_writer, "SAVE_SECONDS", 0)
    for number in range(5):
        put(tmp_path / f"pool/{number}.png", number)

    def run(identity="model", stop_at=None, meanwhile=None, source="pool", out="out/p.csv", alone=True, **options):
        asked = []

        def predict(catalog, first):
            assert source != "pool" or catalog.names[0] == f"{first}.png"
            for name in catalog.names:
                if name == stop_at:
                    raise KeyboardInterrupt
                if meanwhile:
                    meanwhile()
                asked.append(int(name[0]))
                error = "damaged" * (name == "2.png")
                yield {"label": ["=cat"], "confidence": [0.25], "error": [error], "odd": [asked[-1] % 2 == 1]}

        catalog = list_images(tmp_path / source)
        output = claim_table(tmp_path / out, "predict", catalog.sources)
        written = write_predictions(catalog, output, identity, predict, ["odd"], **options)
        assert (written.rows, written.errors) == (5, 1)
        assert (tmp_path / out).read_text() == WHOLE
        assert not alone or {path.name for path in (tmp_path / out).parent.iterdir()} == LEFT
        return asked

    return run


def interrupt(run):
    with pytest.raises(KeyboardInterrupt):
        run(stop_at="3.png")


def test_an_interrupted_job_carries_on_and_spares_the_old_table(run, tmp_path):
    assert run() == [0, 1, 2, 3, 4]
    interrupt(run)
    assert (tmp_path / "out/p.csv").read_text() == WHOLE
    with (tmp_path / "out/.p.csv.tailwise-0.rows").open("a") as file:
        file.write("3.png,half a ro")
    assert run() == [3, 4]


@pytest.mark.parametrize(
    "changed", ["model", "pool/1.png", "out/.p.csv.tailwise-0.resume", "out/.p.csv.tailwise-0.rows"]
)
def test_stale_or_damaged_rows_are_not_kept(run, tmp_path, changed):
    interrupt(run)
    put(tmp_path / changed, b"other")
    assert run("another" if changed == "model" else "model") == [0, 1, 2, 3, 4]


def test_a_second_writer_is_refused(run):
    def second():
        with pytest.raises(UserError, match="Another job"):
            run()

    assert run(meanwhile=second) == [0, 1, 2, 3, 4]


def test_strict_mode_stops_at_damage(run, tmp_path):
    with pytest.raises(UserError, match=r"2\.png: damaged"):
        run(strict=True)
    assert not (tmp_path / "out/p.csv").exists()


def test_the_users_own_files_are_never_replaced(run, tmp_path):
    put(tmp_path / "labels.csv", b"path;label\npool/0.png;fox\n")
    put(tmp_path / "list.csv", b"path\npool/0.png\n")
    for out, message in [
        ("labels.csv", "--force"),
        ("list.csv", "itself"),
        ("pool/0.png", "CSV"),
        ("pool", "folder"),
    ]:
        with pytest.raises(UserError, match=message):
            run(source="list.csv", out=out)


def test_processes_share_the_rows_and_keep_them_when_one_dies(run, tmp_path, monkeypatch):
    """Threads stand in for the processes; tests/training/test_ranks.py runs real ones."""
    own, barrier, asked = threading.local(), threading.Barrier(2, timeout=60), []
    monkeypatch.setattr(ranks, "count", lambda: 2)
    monkeypatch.setattr(ranks, "rank", lambda: own.rank)
    monkeypatch.setattr(ranks, "highest", lambda _: barrier.wait())

    def process(rank, stop_at):
        own.rank = rank
        try:
            asked.append(run(stop_at=stop_at, alone=False))
        except KeyboardInterrupt:
            barrier.abort()

    for stop_at in ("4.png", None):
        barrier.reset()
        with ThreadPoolExecutor(2) as pool:
            for rank in range(2):
                pool.submit(process, rank, stop_at)
    assert sorted(asked) == [[], [4]]
    assert {path.name for path in (tmp_path / "out").iterdir()} == LEFT
