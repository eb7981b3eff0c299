"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import errno
import functools
import io
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer

import fairjax
from fairjax.cli import applying, listing, training
from fairjax.system.errors import InputError

# Commands that save their work as they go.
RESUMING = (training.demo, training.compare, training.study, training.repair, applying.embed)


def _inert(message: str) -> str:
    """Escape control characters. A message may quote the data, which must not drive the terminal."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], message)


def _stop(message: str, status: int) -> NoReturn:
    with suppress(OSError):
        print(_inert(message), file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def _is_full_disk(error: BaseException | None) -> bool:
    """Return whether the disk is full. Libraries wrap or quote that error; NumPy reports a short write."""
    signs = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), " requested and ")
    while error is not None and not any(sign in str(error) for sign in signs):
        error = error.__cause__ or error.__context__
    return error is not None


def _explained(command: Callable[..., int | None]) -> Callable[..., None]:
    """End with one message, and no traceback, wherever the cause lies outside the program.

    A command may return its exit status.
    """
    again = (
        "Finished work is kept, and the same command carries on." if command in RESUMING else "Run it again."
    )

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        # With a limit, 1 says that the model broke it. Python and Typer would give 1 for a failure too.
        is_check = bool(arguments.get("limit"))
        try:
            from fairjax.system.compiled import keeping_programs

            with keeping_programs():  # a second command then skips compiling
                status = command(**arguments)
            flags = typer.main.get_command(app).commands[command.__name__].params  # type: ignore[attr-defined]
            single = [one.opts[0] for one in flags if not one.multiple and not getattr(one, "is_flag", True)]
            for note in overridden(sys.argv, single):
                print(_inert(note), file=sys.stderr)
        except KeyboardInterrupt:
            _stop(f"\nInterrupted. {again}", 2 if is_check else 130)
        except BrokenPipeError:
            if is_check:
                _stop("Error: the output was closed before the audit was printed.", 2)
            raise  # as with `| head`, which Typer ends quietly
        except MemoryError:
            _stop("Error: out of memory. Use fewer rows, narrower features or fewer --slots.", 2)
        except Exception as error:
            if _is_full_disk(error):
                _stop(f"Error: the disk is full. Free some space. {again}", 2)
            if isinstance(error, InputError | OSError):
                _stop(f"Error: {error}", 2)
            if is_check:
                _stop(traceback.format_exc(), 2)
            raise
        if status:
            sys.exit(status)

    return run


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    training.demo,
    training.compare,
    training.study,
    applying.predict,
    applying.export,
    training.repair,
    training.report,
    applying.audit,
    applying.embed,
    listing.methods,
    listing.metrics,
):
    app.command()(_explained(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fairjax {fairjax.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train fair text classifiers, and compare debiasing methods honestly."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="fairjax")


def overridden(words: Sequence[str], single: Collection[str]) -> list[str]:
    """Return a note on each value that a later one replaced. `single` are the flags that take one value."""
    seen: dict[tuple[str, str], str] = {}
    notes = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if flag in single or flag == "--set":
            value = value if equals else following
            key = flag, value.partition("=")[0] if flag == "--set" else ""
            if seen.get(key, value) != value:
                notes.append(f"Note: {flag} {value} took the place of {flag} {seen[key]}.")
            seen[key] = value
    return notes
