"""The ways in which a study fails. Each message is complete without a traceback."""

import difflib
from collections.abc import Container, Iterable, Mapping
from typing import Literal, NamedTuple


class StudyError(ValueError):
    """Bad input. Nothing has been trained or written."""


class IncompleteRun(RuntimeError):
    """Some seeds have no result. Those that finished are saved."""


class Failure(NamedTuple):
    """Why a job has no result. The kind is `error` if the fault lies in the condition itself.

    `lost`: its worker failed, and another may succeed. `device`: the GPU cannot be used at all.
    `memory`: the block of seeds is too large for the GPU.
    """

    cause: str
    kind: Literal["error", "lost", "device", "memory"]
    fits: int | None = None  # after a GPU failure, the largest block to give a GPU instead


def unknown(what: str, name: str, valid: Iterable[str], prefix: str = "") -> StudyError:
    """An error for a misspelt name, which suggests the nearest valid name and lists them all."""
    names = list(valid)
    if not names:
        return StudyError(f"unknown {what} '{prefix}{name}'. There are none to choose from.")
    nearest = max(
        names, key=lambda n: difflib.SequenceMatcher(None, name.lower(), n.lower()).ratio()
    )
    return StudyError(
        f"unknown {what} '{prefix}{name}'. The nearest is '{prefix}{nearest}'. "
        f"Valid: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."
    )


def choose(what: str, name: object, valid: Iterable[str]) -> str:
    """`name` in lower case, as registries spell it. Raises if it is not in `valid`."""
    names = list(valid)
    if str(name).lower() not in names:
        raise unknown(what, str(name), names)
    return str(name).lower()


def refuse_any(subject: str, problems: Mapping[str, object]) -> None:
    """Raise for the first message in `problems` whose value is true."""
    for problem, present in problems.items():
        if present:
            raise StudyError(f"{subject} {problem}.")


def refuse_keys_of_other_kinds(
    section: str, strays: Iterable[str], owners: Mapping[str, Container[str]], chosen: str
) -> None:
    """Raise if a key in `strays` is a setting of some other kind than the chosen one."""
    for key in strays:
        for owner, settings in owners.items():
            if key in settings:
                raise StudyError(f"{section}.{key} belongs to {owner}, but the {chosen}.")
