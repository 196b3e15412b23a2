"""Recognises that memory has run out, which each library reports in its own way."""

import errno
import resource

from slotlab.studies.errors import StudyError

SIGNS = (
    "can't allocate memory",
    "cannot allocate memory",
    "out of memory",
    "bad_alloc",
    "failed to map segment",
    "can't start new thread",
)


# Otherwise Arrow, and each thread, would reserve much address space that it never uses.
UNDER_A_LIMIT = {
    "MALLOC_ARENA_MAX": "2",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
SMALLEST_LIMIT, AFTER_TORCH = 1_500_000_000, 800_000_000  # bytes that slotlab's libraries need


def require_address_space(*, has_torch: bool = False) -> None:
    """LLVM aborts and OpenBLAS hangs when they cannot allocate, so a tight limit is refused."""
    if not (limit := address_space()):
        return
    import psutil

    needed = psutil.Process().memory_info().vms + AFTER_TORCH if has_torch else SMALLEST_LIMIT
    if limit < needed:
        raise StudyError(f"{memory_limit()}, and slotlab needs {needed / 1e9:.1f} GB or more.")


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


def address_space() -> int | None:
    """The bytes that `ulimit -v` allows each process, if it is set."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def memory_limit() -> str:
    """That limit in words, or nothing."""
    limit = address_space()
    return f"`ulimit -v` limits each process to {limit / 1e9:.1f} GB of memory" if limit else ""


def out_of_memory() -> str:
    if limit := memory_limit():
        return f"out of memory: {limit}. Raise that limit."
    return "out of memory. Free some, or set a smaller block_size."
