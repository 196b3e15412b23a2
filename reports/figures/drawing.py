"""Turns specifications into SVG, PDF and PNG, with vl-convert.

That runs in a process of its own, since its JavaScript engine fails by ending the whole process.
"""

import atexit
import contextlib
import json
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import altair as alt

VEGA_LITE = alt.VEGALITE_VERSION.rpartition(".")[0]
PROGRAM = Path(__file__).with_name("drawing_process.py")
NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]|[\x00-\x08\x0b\x0c\x0e-\x1f]")
BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")
PRIVATE_USE = range(0xE000, 0xF900)  # characters that mean nothing, and so can stand for others


class DrawingError(Exception):
    """A figure could not be drawn. The message gives the cause, as the end of a sentence."""


class _Converter:
    """Calls vl-convert in a child process, started on first use and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def call(self, function: str, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            try:
                result, problem = self._exchange((function, arguments, options))
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise DrawingError(_why_it_ended(self._stop(), error)) from None
            except BaseException:  # such as Ctrl-C, after which an answer would be left unread
                self._stop()
                raise
        if problem:
            raise DrawingError(" ".join(problem.split("\n    at ")[0].split()))
        return result

    def _exchange(self, request: object) -> Any:
        if self._process is None or self._process.poll() is not None:
            self._stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._process.stdin
        assert self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _stop(self) -> int | None:
        """Kill the process, and return its exit status, or None if there was none."""
        process, self._process = self._process, None
        if process is None:
            return None
        with contextlib.suppress(OSError), process:
            process.kill()
        return process.wait()


_convert = _Converter().call


def to_svg(specification: dict[str, Any]) -> str:
    """Render a Vega-Lite specification.

    Vega shortens a long label by UTF-16 units, which can cut an emoji in two and so fail. So each
    wide character is swapped for a padded 16-bit one while it draws.
    """
    wide: dict[str, str] = {}
    text = json.dumps(_drawable(specification), ensure_ascii=False)
    if found := sorted(set(BEYOND_16_BITS.findall(text))):
        used = set(text)
        padding, *spare = (chr(code) for code in PRIVATE_USE if chr(code) not in used)
        wide = dict(zip(spare, found, strict=False))
        text = text.translate({ord(char): key + 2 * padding for key, char in wide.items()})
        wide[padding] = ""
    svg: str = _convert("vegalite_to_svg", text, vl_version=VEGA_LITE, allowed_base_urls=[])
    return svg.translate(str.maketrans(wide)) if wide else svg


def to_pdf(svg: str) -> bytes:
    return bytes(_convert("svg_to_pdf", svg))


def to_png(svg: str, scale: float) -> bytes:
    return bytes(_convert("svg_to_png", svg, scale=scale))


def javascript() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script."""
    return str(_convert("javascript_bundle", vl_version=VEGA_LITE))


def _drawable(value: Any) -> Any:
    """A specification with a replacement for each character that SVG cannot hold."""
    if isinstance(value, dict):
        return {key: _drawable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_drawable, value))
    return NOT_XML.sub("\N{REPLACEMENT CHARACTER}", value) if isinstance(value, str) else value


def _why_it_ended(status: int | None, error: Exception) -> str:
    if status is None:
        return f"vl-convert could not be started: {error}"
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return (
                "vl-convert stopped. It reserves over 64 GB of address space, and ulimit -v "
                f"allows {limit / 2**30:.0f} GB"
            )
    return f"vl-convert stopped ({signal.strsignal(-status) if status < 0 else f'status {status}'})"
