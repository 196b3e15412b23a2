"""A study file as written: finding it, parsing it, and its top-level keys."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from slotlab.reports.store.names import user_path
from slotlab.studies.code import trust
from slotlab.studies.code.user_code import require_trust
from slotlab.studies.config.settings import Table
from slotlab.studies.errors import StudyError, unknown

SHIPPED = Path(__file__).parents[1] / "shipped"
PROSE_KEYS = ("name", "question", "assumptions", "contrasts", "published")  # these name no code


class Document(BaseModel, frozen=True):
    name: str = Field("", max_length=200, description="names the run folder; the file's, if absent")
    question: str = Field("", description="leads the report")
    seeds: int = Field(256, ge=1, description="learners in each condition")
    first_seed: int = Field(0, ge=0, le=10**9, description="seeds count up from this")
    block_size: int = Field(
        0, ge=0, le=4096, description="seeds in a trial; 0 suits it to the cores"
    )
    assumptions: list[str] = Field([], description="sentences that the report lists as assumed")
    files: list[str] = Field(
        [], description="data files, or patterns such as stimuli/*.png, that your own code reads"
    )
    resources: dict[str, Any] = Field({}, description="CPUs and GPUs for each trial")
    search: dict[str, Any] = Field({}, description="finds settings first, on other seeds")
    tuned: dict[str, Any] = Field({}, description="a search's winners, by condition")
    task: dict[str, Any] = Field({}, description="its kind, or your own file, and its settings")
    model: dict[str, Any] = Field({}, description="its kind, or file.py:Class, and its settings")
    training: dict[str, Any] = Field({}, description="the optimiser, the criterion and the probes")
    curriculum: dict[str, Any] = Field({}, description="stages before the task")
    growth: dict[str, Any] = Field({}, description="when slots are added")
    remedy: dict[str, Any] = Field({}, description="its kind and its settings, against forgetting")
    analysis: dict[str, Any] = Field({}, description="of the slots, and during learning")
    withhold: dict[str, Any] = Field({}, description="what training never shows")
    suites: dict[str, Any] = Field({}, description="named tests of frozen weights")
    relearning: dict[str, Any] = Field({}, description="named changes of task, for trained nets")
    verify: dict[str, Any] | None = Field(None, description="if present, search for failures")
    grid: dict[str, Any] = Field({}, description="lists of values to cross, by setting")
    conditions: dict[str, Any] = Field({}, description="named overrides of those tables")
    contrasts: list[dict[str, Any]] = Field([], description="the comparisons that lead the report")
    published: list[dict[str, Any]] = Field([], description="figures to set beside ours")


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}


def locate(study: str | Path) -> Path:
    """The file for `study`, which is a path or else the name of a shipped study."""
    path = user_path(study)
    try:
        if path.is_file():
            return path
    except OSError as error:
        raise StudyError(f"cannot read {path}: {error.strerror}.") from None
    if str(study).lower() in shipped():
        return shipped()[str(study).lower()]
    if path.is_dir():
        raise StudyError(f"{path} is a folder. Give a study file, such as {path / 'study.toml'}.")
    if path.suffix or len(path.parts) > 1:
        raise StudyError(f"there is no study file {path}.")
    raise unknown("study", str(study), [*shipped(), *(p.name for p in Path().glob("*.toml"))])


def parse(path: Path) -> Table:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise StudyError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StudyError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise StudyError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise StudyError(f"{path} nests its tables or lists too deeply.") from None
    if trust.is_run_folder(path.parent):
        require_trust(path.parent, {k: v for k, v in document.items() if k not in PROSE_KEYS})
    return document
