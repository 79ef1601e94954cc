import functools

import kills
import pytest

from tailwise.cli.main import main


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """labeled/, pool/ and a tiny backbone. A file's name ends in its class."""
    root = tmp_path_factory.mktemp("faults")
    kills.write_images(root)
    kills.tiny_backbone(root)
    return root


@pytest.fixture(scope="session")
def job(root):
    """The unbroken job of a mode of fit, or of "predict", run once in a process of its own."""

    @functools.cache
    def job(name):
        return kills.predict_job(root, job("probe")) if name == "predict" else kills.fit_job(root, name)

    return job


@pytest.fixture
def tailwise(tmp_path, monkeypatch, capsys, caplog):
    """Runs the command in this process, from an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        caplog.clear()
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed.out if "--json" in arguments else printed.out + printed.err + caplog.text

    return run


@pytest.fixture
def fit(tailwise, root):
    def fit(*arguments, mode="probe", out="run", status=0):
        options = kills.fit_options(mode, next(root.glob("*.safetensors")))
        return tailwise("fit", *options, *arguments, "--out", out, status=status)

    return fit
