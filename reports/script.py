"""The Vega script that every page carries. Bundling it takes a second, so a copy is kept."""

import contextlib
import functools
import os

import platformdirs
import vl_convert

from slotlab.reports.figures.figure import VEGA_LITE
from slotlab.reports.whole import write_whole


@functools.cache
def vega_script() -> str:
    name = f"vega-{VEGA_LITE}-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    kept = platformdirs.user_cache_path("slotlab") / name
    with contextlib.suppress(OSError):
        return kept.read_text("utf-8")
    script = vl_convert.javascript_bundle(vl_version=VEGA_LITE)  # type: ignore[call-arg]
    script = script.replace("</script", r"<\/script")
    with contextlib.suppress(OSError):  # a node may have no home to write in
        write_whole(own := kept.with_suffix(f".{os.getpid()}"), script)
        own.replace(kept)
    return script
