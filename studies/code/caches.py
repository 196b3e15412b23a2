"""Caches whose entries may come from a user's code, and so must not outlive an edit to it."""

import functools
from collections.abc import Callable
from typing import cast

_CLEARERS: list[Callable[[], None]] = []


def study_cache[Function: Callable[..., object]](maxsize: int) -> Callable[[Function], Function]:
    """An `lru_cache` that is cleared whenever the user's files are read again.

    Use it wherever the key holds the name of a task or an optimiser, because that name stays the
    same when the data that the code reads change.
    """

    def decorate(function: Function) -> Function:
        cached = functools.lru_cache(maxsize)(function)
        _CLEARERS.append(cached.cache_clear)
        return cast(Function, cached)

    return decorate


def clear_study_caches() -> None:
    for clear in _CLEARERS:
        clear()
