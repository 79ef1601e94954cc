"""The entry point: gathers the commands, and turns errors into one message and an exit status."""

import atexit
import errno
import gc
import io
import sys
from typing import Annotated, NoReturn

import typer

import tailwise
from tailwise.cli.commands import answers, bench, check, fit, methods
from tailwise.core.errors import TrainingError, UserError

PATH_ERRORS = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EROFS, errno.ENAMETOOLONG)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"tailwise {tailwise.__version__}")
        raise typer.Exit


def _root(version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False) -> None:
    """Train an image classifier from a few imbalanced labels and a large unlabeled pool."""
    from tailwise.core.progress import show_messages

    show_messages()


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for module in (fit, check, answers, methods, bench):
        module.register(app)
    return app


def run() -> None:
    """`main`, in a process of its own."""
    # torch makes so many lasting objects that collecting garbage, on the way and at exit, slows a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe lacks most letters, and a file name may be any bytes
        sys.stdout.reconfigure(errors="backslashreplace")
    main()


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="tailwise")
    except UserError as error:
        _fail(str(error), 2)
    except TrainingError as error:
        _fail(str(error), 1)
    except OSError as error:
        if error.errno in PATH_ERRORS:
            _fail(f"{error.strerror}: {error.filename2 or error.filename}", 2)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _fail("The disk is full. Finished work is kept: free some space and repeat, with --resume for a fit.", 1)
        raise


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
