"""The ways in which a study fails. Each message is complete without a traceback."""

import difflib
from collections.abc import Container, Iterable, Mapping
from typing import Literal, NamedTuple


class StudyError(ValueError):
    """Bad input. Nothing has been trained or written."""


class IncompleteRun(RuntimeError):
    """Some seeds have no result. Those that finished are saved."""


class Failure(NamedTuple):
    """Why a job has no result. A `lost` one lost its worker, and may do better on another.

    `device` means that a GPU cannot be used at all, and `memory` that the block overfills it.
    """

    cause: str
    kind: Literal["error", "lost", "device", "memory"]
    fits: int | None = None  # if a GPU failed: the learners that it could be given instead


def unknown(what: str, name: str, valid: Iterable[str], prefix: str = "") -> StudyError:
    """Name the mistake, the nearest valid name, and the rest."""
    names = list(valid)
    if not names:
        return StudyError(f"unknown {what} '{prefix}{name}'. There are none to choose from.")
    nearest = max(
        names, key=lambda n: difflib.SequenceMatcher(None, name.lower(), n.lower()).ratio()
    )
    return StudyError(
        f"unknown {what} '{prefix}{name}'. The nearest is '{prefix}{nearest}'. "
        f"Valid: {', '.join(names[:40])}{', ...' * (len(names) > 40)}."
    )


def choose(what: str, name: object, valid: Iterable[str]) -> str:
    """The registry's own spelling of `name`, which may be in any letter case."""
    names = list(valid)
    if str(name).lower() not in names:
        raise unknown(what, str(name), names)
    return str(name).lower()


def refuse_any(subject: str, problems: Mapping[str, object]) -> None:
    """Each problem, with whether it is present."""
    for problem, present in problems.items():
        if present:
            raise StudyError(f"{subject} {problem}.")


def refuse_anothers(
    section: str, strays: Iterable[str], owners: Mapping[str, Container[str]], chosen: str
) -> None:
    """A key that would suit some other kind than the one that was chosen."""
    for key in strays:
        for owner, settings in owners.items():
            if key in settings:
                raise StudyError(f"{section}.{key} belongs to {owner}, but the {chosen}.")
