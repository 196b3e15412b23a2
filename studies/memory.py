"""Recognises that memory has run out, which each library reports in its own way."""

import errno
import resource

SIGNS = (
    "can't allocate memory",
    "cannot allocate memory",
    "out of memory",
    "bad_alloc",
    "failed to map segment",
    "can't start new thread",
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """It looks at the error and at those that led to it."""
    while error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        is_a_librarys = isinstance(error, RuntimeError | ImportError | OSError)
        if is_a_librarys and any(sign in str(error).lower() for sign in SIGNS):
            return True
        error = error.__cause__ or error.__context__
    return False


def memory_limit() -> str:
    """The limit on address space in words, or nothing if there is none."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return ""
    return f"`ulimit -v` limits each process to {limit / 1e9:.1f} GB of address space"


def out_of_memory() -> str:
    if limit := memory_limit():
        return f"out of memory: {limit}. Raise that limit."
    return "out of memory. Free some, or set a smaller block_size."
