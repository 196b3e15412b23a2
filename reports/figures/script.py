"""The Vega script that every page carries. Bundling it takes a second, so a copy is kept."""

import contextlib
import functools
import importlib.metadata
import os

import platformdirs

from slotlab.reports.figures.drawing import VEGA_LITE, DrawingError, javascript
from slotlab.reports.store.atomic import atomic_write


@functools.cache
def vega_script() -> str:
    """The script, or nothing if it cannot be bundled. A page then has only still images."""
    name = f"vega-{VEGA_LITE}-{importlib.metadata.version('vl-convert-python')}.js"
    kept = platformdirs.user_cache_path("slotlab") / name
    with contextlib.suppress(OSError):
        return kept.read_text("utf-8")
    try:
        script = javascript().replace("</script", r"<\/script")
    except DrawingError:
        return ""
    with contextlib.suppress(OSError):  # a node may have no home to write in
        atomic_write(draft := kept.with_suffix(f".{os.getpid()}"), script)
        draft.replace(kept)
    return script
