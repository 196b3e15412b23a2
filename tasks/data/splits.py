"""How a dataset is used: its splits, its extra targets and its stages."""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from slotlab.tasks.data.dataset import Dataset, Floats, Head, Sizes, Units

TRAIN, VALIDATION, TEST = range(3)
TEACHING = ("all", "main", "extras")

Size = Annotated[int | float, Field(ge=0, le=10**12)]  # 1 is one row, and 1.0 is ambiguous


class Use(BaseModel, frozen=True):
    """The settings that every task of rows takes."""

    train: Size | None = Field(None, description="a share, a number of rows, or 0: the rest")
    validation: Size | None = Field(None, description="the same, or 0 for none")
    test: Size | None = Field(None, description="the same, or 0 for the rest")
    test_seed: int | None = Field(
        None, ge=0, lt=2**32, description="picks test rows that all seeds share; 0 with a search"
    )
    extras: Literal["outputs", "inputs", "both", "shuffled", "none"] = Field(
        "outputs", description="the extra targets: outputs, inputs, both, shuffled or none"
    )
    teach: Literal["all", "main", "extras"] = Field("all", description="the heads that have a loss")
    sweep: bool = Field(False, description="take the rows in turn, not at random")
    order: Literal["blocked", "shuffled", "interleaved"] = Field(
        "blocked", description="of the stages of stage_by"
    )
    stage_epochs: int = Field(10, ge=1, le=100_000, description="the length of each such stage")


class Split(NamedTuple):
    """One seed's rows: by part, then by stage, and then in its own random order."""

    rows: NDArray[np.int32]
    bounds: NDArray[np.int64]  # `[part, stage + 1]`


@dataclass(frozen=True, eq=False)
class Splits:
    """A dataset, and how each seed divides it into training, validation and test rows."""

    data: Dataset
    use: Use
    counts: tuple[int, int, int]  # of rows in each part, give or take a group
    all_heads: tuple[Head, ...]  # the dataset's targets, whether or not they are outputs here

    @property
    def splitting(self) -> tuple[object, ...]:
        """All that a seed's split depends on."""
        return self.data, self.counts, self._counts_training_rows, self.use.test_seed

    @property
    def _counts_training_rows(self) -> bool:
        """Whether `train` is a number of rows, which is then met exactly by cutting a group."""
        return (self.use.train or 0) >= 1

    def split(self, seed: int) -> Split:
        """Deals whole groups out at random. A smaller training set lies within a larger."""
        data, stages = self.data, max(1, len(self.data.stages))
        sizes = np.bincount(data.groups)
        order = np.random.default_rng([seed, 0x5917]).permutation(len(sizes))
        train, validation, test = self.counts
        if self.use.test_seed is not None:
            shared = _shared_test_groups(data, test, self.use.test_seed)
            order = np.r_[order[~np.isin(order, shared)], shared]
        starts = np.empty(len(sizes), np.int64)
        starts[order] = sizes[order].cumsum() - sizes[order]
        rows = np.argsort(starts[data.groups], kind="stable").astype(np.int32)
        start = starts[data.groups[rows]]
        # The test and the validation rows come from the far end, each with a group at least.
        tested = min(start[len(rows) - test], start[-1])
        checked = start[max(tested - validation, 0)] if validation else tested
        trained = min(train, checked)
        if not self._counts_training_rows:
            trained = start.searchsorted(trained)
        if not (trained and checked - (not validation) < tested):
            raise ValueError(
                "rows with the same inputs, or of one task.group, stay on one side of a split, and "
                f"these {len(sizes):,} groups are too few, or too uneven, for it"
            )
        parts = rows[:trained], rows[checked:tested], rows[tested:]
        if data.stage is None:
            sizes = np.array([[len(part)] for part in parts])
        else:
            sizes = np.array([np.bincount(data.stage[part], minlength=stages) for part in parts])
            parts = tuple(part[np.argsort(data.stage[part], kind="stable")] for part in parts)  # type: ignore[assignment]
            if not sizes[TRAIN].all():
                raise ValueError(
                    f"seed {seed} has no training row in the stage "
                    f"{data.stages[sizes[TRAIN].argmin()]!r}"
                )
        ends = sizes.cumsum().reshape(sizes.shape)
        return Split(np.concatenate(parts), np.c_[ends[:, :1] - sizes[:, :1], ends])

    def scaling(self, split: Split) -> dict[str, Floats]:
        """Standardises by the training rows alone. An input that never varies there is zeroed."""
        from slotlab.tasks.draws import moments

        data, rows = self.data, np.sort(split.rows[: split.bounds[TRAIN, -1]])
        (mean, spread), (centre, width) = moments(data.x, rows), moments(data.y, rows)
        numeric = np.array([not head.classes for head in data.heads])
        found = {
            "shift": mean * data.scaled,
            "scale": np.where(data.scaled, 1 / np.where(spread > 0, spread, np.inf), spread > 0),
            "target_shift": centre * numeric,
            "target_scale": 1 / np.where(numeric & (width > 0), width, 1),
        }
        return {key: values.astype(np.float32) for key, values in found.items()}


def splits_of(dataset: Dataset, use: Use) -> Splits:
    """The dataset's splits, with its defaults for the sizes that `use` leaves out."""
    data = _with_extras(dataset, use.extras)
    if use.teach == "extras" and len(data.heads) == 1:
        raise ValueError('teach = "extras" needs extra targets as outputs')
    given = zip(data.sizes, (use.train, use.validation, use.test), strict=True)
    sizes = Sizes(*(usual if size is None else size for usual, size in given))
    use = use.model_copy(update=sizes._asdict())
    return Splits(data, use, _counts(sizes, len(data.x)), dataset.heads)


def _counts(sizes: Sizes, rows: int) -> tuple[int, int, int]:
    if any(size > 1 and size % 1 for size in sizes) or not (sizes.train or sizes.test):
        raise ValueError(
            "train, validation and test are shares or whole numbers, "
            "and only one of train and test is 0"
        )
    train, validation, test = (
        int(size) if size >= 1 else int(np.ceil(size * rows - 1e-9)) for size in sizes
    )
    rest = rows - train - validation - test
    rounded_up = 2 if max(sizes) < 1 and all(sizes) else 0  # three shares may overshoot by this
    if rest < (0 if train and test else 1) - rounded_up:
        raise ValueError(f"the split asks for {rows - rest:,} rows or more, and there are {rows:,}")
    return train or rest, validation, test or rest


@functools.lru_cache(maxsize=8)
def _shared_test_groups(data: Dataset, test: int, test_seed: int) -> NDArray[np.int64]:
    """The fewest groups that hold `test` rows, with the one that completes them first.

    A group is ranked by a draw for its first row's place in the file. So conditions that read other
    columns of one file share their test rows too, and a smaller test lies within a larger.
    """
    _, firsts, sizes = np.unique(data.groups, return_index=True, return_counts=True)
    places = firsts if data.places is None else data.places[firsts]
    draws = np.random.default_rng([test_seed, 0x7E57]).random(places.max() + 1)
    ranked = np.argsort(draws[places])
    return ranked[: sizes[ranked].cumsum().searchsorted(test) + 1][::-1]


@functools.lru_cache(maxsize=8)
def _with_extras(data: Dataset, extras: str) -> Dataset:
    if extras == "outputs" or len(data.heads) == 1:
        return data
    if extras == "shuffled":
        shuffled = np.random.default_rng(0).permutation(data.y[:, 1:])
        return replace(data, y=np.c_[data.y[:, :1], shuffled])
    if extras != "none":
        data = _with_extras_as_inputs(data)
    if extras == "both":
        return data
    y, units = data.y[:, :1].copy(), data.y_units.of([0])
    return replace(data, y=y, y_units=units, heads=data.heads[:1], extra_inputs=0)


def _with_extras_as_inputs(data: Dataset) -> Dataset:
    if data.copies:
        raise ValueError(
            f"the extra target {data.copies[0]!r} is a copy of the main one, so task.extras "
            "cannot make it an input"
        )
    columns, names, owners = [data.x], list(data.inputs), []
    for k, head in enumerate(data.heads[1:], 1):
        values = data.y[:, k, None]
        columns.append(values == np.arange(len(head.classes)) if head.classes else values)
        names += [f"{head.name}={name}" for name in head.classes] or [head.name]
        owners += [k] * columns[-1].shape[1]
    return replace(
        data,
        x=np.concatenate(columns, 1, dtype=np.float32),
        inputs=tuple(names),
        scaled=np.r_[data.scaled, [not data.heads[k].classes for k in owners]],
        x_units=Units(*np.concatenate([data.x_units, data.y_units.of(owners)], 1)),
        extra_inputs=len(owners),
    )
