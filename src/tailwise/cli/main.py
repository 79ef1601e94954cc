"""The entry point: gathers the commands, and turns errors into one message and an exit status."""

import errno
import sys
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, NoReturn, get_args, get_type_hints

import typer
from typer.core import TyperCommand, TyperOption

import tailwise
from tailwise.cli.commands import answers, bench, check, fit, label, methods
from tailwise.cli.process import tune_command_process
from tailwise.core.errors import TrainingError, UserError
from tailwise.core.streams import forgiving

PATH_ERRORS = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EROFS, errno.ENAMETOOLONG)
PLACEHOLDERS = {Path: "PATH", int: "N", float: "NUMBER", str: "TEXT"}


def _placeholder(hint: Any) -> str | None:
    """None for a flag or a choice, which Typer describes well."""
    return PLACEHOLDERS.get(hint) or next(filter(None, map(_placeholder, get_args(hint))), None)


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Typer would show Python's types, such as <list[Path]>."""
        hints = get_type_hints(self.callback)
        for parameter in self.params:
            if isinstance(parameter, TyperOption):
                parameter.metavar = parameter.metavar or _placeholder(hints.get(parameter.name))
            else:
                vars(parameter)["display_type_rich"] = lambda ctx: None  # an argument's type has no public setting
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses a second path for an option that takes one, where Typer would drop the first without a word."""
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, times in Counter(given).items():
            if times > 1 and get_type_hints(self.callback).get(option.name) in (Path, Path | None):
                ctx.fail(f"{option.opts[0]} takes one value, but was given {times} times.")
        return super().parse_args(ctx, args)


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
    for module in (fit, check, answers, label, methods, bench):
        module.register(app)
    for group in (app, *(info.typer_instance for info in app.registered_groups if info.typer_instance)):
        for command in group.registered_commands:
            command.cls = _Command
    return app


def run() -> None:
    """`main`, in a process of its own."""
    tune_command_process()
    main()


def main(arguments: list[str] | None = None) -> None:
    # Standard output may be the result itself, so there a full disk is still an error.
    with redirect_stdout(forgiving(sys.stdout, BrokenPipeError)), redirect_stderr(forgiving(sys.stderr)):
        _dispatch(arguments)


def _dispatch(arguments: list[str] | None) -> None:
    try:
        build_app()(arguments, prog_name="tailwise")
    except UserError as error:
        _fail(str(error), 2)
    except TrainingError as error:
        _fail(str(error), 1)
    except OSError as error:
        if error.errno in PATH_ERRORS or (error.errno == errno.EINVAL and error.filename):  # as for a ? on Windows
            _fail(f"{error.strerror}: {error.filename2 or error.filename}", 2)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _fail("The disk is full. Finished work is kept: free some space and repeat, with --resume for a fit.", 1)
        raise


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
