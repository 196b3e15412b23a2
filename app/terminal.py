"""Keeps the command line working in any locale, under a memory limit, and with a closed pipe."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import Any

from slotlab.studies.memory import UNDER_A_LIMIT, address_space


def restart_if_needed() -> None:
    """Start again with the settings that Python and the C library read only as they start.

    In an ASCII locale, only UTF-8 mode can name a file with an accent.
    """
    wanted = {"PYTHONUTF8": "1"} if sys.getfilesystemencoding() == "ascii" else {}
    if address_space():
        wanted |= {key: value for key, value in UNDER_A_LIMIT.items() if key not in os.environ}
    if any(os.environ.get(key) != value for key, value in wanted.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | wanted)


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # so it is reported only once
            raise


def ignore_closed_pipes() -> None:
    """After `slotlab run STUDY | head`, the run goes on and its further output is dropped."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, line_buffering=True))


@contextlib.contextmanager
def any_text_printable() -> Iterator[None]:
    """A character that the terminal's encoding lacks is shown as an escape."""

    def restore(stream: io.TextIOWrapper, errors: str | None) -> None:
        with contextlib.suppress(OSError, ValueError):  # it is full, or has been closed
            stream.reconfigure(errors=errors)

    streams = [each for each in (sys.stdout, sys.stderr) if isinstance(each, io.TextIOWrapper)]
    with contextlib.ExitStack() as stack:
        for stream in streams:
            stack.callback(restore, stream, stream.errors)
            stream.reconfigure(errors="backslashreplace")
        yield
