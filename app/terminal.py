"""Keeps the command line working in any locale, under a memory limit, and with a closed pipe."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import Any

from slotlab.studies.memory import LOW_MEMORY_ENV, address_space_limit


def restart_if_needed() -> None:
    """Re-execute with the environment variables that Python and the C library read only at start.

    These are UTF-8 mode, which accented file names need in an ASCII locale, and allocator settings.
    """
    wanted = {"PYTHONUTF8": "1"} if sys.getfilesystemencoding() == "ascii" else {}
    if address_space_limit():
        wanted |= {key: value for key, value in LOW_MEMORY_ENV.items() if key not in os.environ}
    if any(os.environ.get(key) != value for key, value in wanted.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | wanted)


class _QuietPipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # report the error only once
            raise


def ignore_closed_pipes() -> None:
    """After `slotlab run STUDY | head`, the run goes on and its further output is dropped."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_QuietPipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, line_buffering=True))


@contextlib.contextmanager
def escape_unprintable() -> Iterator[None]:
    """Within the `with`, print characters that the terminal's encoding lacks as escapes."""

    def restore(stream: io.TextIOWrapper, errors: str | None) -> None:
        with contextlib.suppress(OSError, ValueError):  # the disk is full, or the stream closed
            stream.reconfigure(errors=errors)

    streams = [each for each in (sys.stdout, sys.stderr) if isinstance(each, io.TextIOWrapper)]
    with contextlib.ExitStack() as stack:
        for stream in streams:
            stack.callback(restore, stream, stream.errors)
            stream.reconfigure(errors="backslashreplace")
        yield
