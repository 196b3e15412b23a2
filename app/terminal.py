"""Keeps the command line working in any locale, and when its reader has gone."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import Any


def restart_in_utf8() -> None:
    """In an ASCII locale Python can name a file with an accent only if it starts in UTF-8 mode."""
    if sys.getfilesystemencoding() == "ascii" and sys.executable and "utf8" not in sys._xoptions:
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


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
    streams = [each for each in (sys.stdout, sys.stderr) if isinstance(each, io.TextIOWrapper)]
    with contextlib.ExitStack() as stack:
        for stream in streams:
            stack.callback(stream.reconfigure, errors=stream.errors)
            stream.reconfigure(errors="backslashreplace")
        yield
