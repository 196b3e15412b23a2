"""Detects out-of-memory errors, which each library reports differently, and `ulimit -v` limits."""

import errno
import resource

from slotlab.studies.errors import StudyError

OUT_OF_MEMORY_MESSAGES = (
    "can't allocate memory",
    "cannot allocate memory",
    "out of memory",
    "bad_alloc",
    "failed to map segment",
    "can't start new thread",
)
# For use under `ulimit -v`. Otherwise Arrow and each thread reserve address space they never use.
LOW_MEMORY_ENV = {
    "MALLOC_ARENA_MAX": "2",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
MIN_BYTES, MIN_BYTES_AFTER_TORCH = 1_500_000_000, 800_000_000  # that slotlab's libraries need


def require_address_space(*, has_torch: bool = False) -> None:
    """LLVM aborts and OpenBLAS hangs when they cannot allocate, so a tight limit is refused."""
    if not (limit := address_space_limit()):
        return
    import psutil

    needed = psutil.Process().memory_info().vms + MIN_BYTES_AFTER_TORCH if has_torch else MIN_BYTES
    if limit < needed:
        raise StudyError(f"{memory_limit()}, and slotlab needs {needed / 1e9:.1f} GB or more.")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether this exception, or any in the chain that led to it, means that memory ran out."""
    while error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        is_native = isinstance(error, RuntimeError | ImportError | OSError)
        if is_native and any(text in str(error).lower() for text in OUT_OF_MEMORY_MESSAGES):
            return True
        error = error.__cause__ or error.__context__
    return False


def address_space_limit() -> int | None:
    """The bytes that `ulimit -v` allows each process, if it is set."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def memory_limit() -> str:
    """The `ulimit -v` limit as a phrase for a message, or an empty string if there is none."""
    limit = address_space_limit()
    return f"`ulimit -v` limits each process to {limit / 1e9:.1f} GB of memory" if limit else ""


def out_of_memory() -> str:
    if limit := memory_limit():
        return f"out of memory: {limit}. Raise that limit."
    return "out of memory. Free some, or set a smaller block_size."
