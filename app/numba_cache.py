"""Numba raises on import if it has nowhere to keep its cache, as in a read-only container."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def ensure_numba_cache() -> None:
    """Give Numba a temporary cache if slotlab's folder and the user's cache are both read-only."""
    if "NUMBA_CACHE_DIR" in os.environ or os.access(Path(__file__).parent, os.W_OK):
        return
    import platformdirs

    cache = platformdirs.user_cache_path("numba")
    nearest = next(path for path in (cache, *cache.absolute().parents) if os.access(path, os.F_OK))
    if not os.access(nearest, os.W_OK):
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="slotlab-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
