"""Decides what a vector holds, and arranges a schedule's loops to suit.

*Abreast*, it holds one element of many learners. Nothing is ever shuffled, but a net takes the
cache of a whole vector of nets. *Alone*, it holds neighbouring elements of one learner, along the
last axis of each loop. Every element meets the same operations in the same order either way, so
the two give the same bits.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from slotlab.engine.lanes.fusion import Loop, fuse
from slotlab.engine.lanes.program import CONTRACTIONS, Buffer, Index, Shape, Statement, View
from slotlab.engine.lanes.schedule import Lowered, Schedule

ENTER, BEFORE, FORWARD, BACKWARD, AFTER, LEAVE = range(6)


@dataclass(frozen=True)
class Layout:
    """All the views of a loop have its shape, which has at least one axis."""

    stages: list[list[Loop]]
    window: int
    span: int  # the elements of one learner that a vector holds

    @staticmethod
    def abreast(schedule: Schedule) -> "Layout":
        stages = [[_plainest(loop) for loop in fuse(stage)] for stage in schedule.stages]
        return Layout(stages, schedule.window, 1)

    @staticmethod
    def alone(lowered: Lowered, schedule: Schedule, lanes: int) -> "Layout":
        return Layout(_Planner(lowered, schedule, lanes).stages, schedule.window, lanes)


def faster_alone(lowered: Lowered, learners: int, lanes: int) -> bool:
    """Alone, a small net waits on its own results. Abreast, a large one waits on the cache, and
    the spare lanes of the last vector are wasted. The numbers are fitted to measured kernels."""
    views = lowered.population.views
    weights = sum(views[key].index.size for key in views if key.startswith("weights/"))
    online = lowered.train is not None and lowered.train.window == 1 and "state/0" in views
    slowdown = (1.6 if online else 0.7) + 2000 / max(weights, 1)
    return learners * slowdown < math.ceil(learners / lanes) * lanes


def pattern(view: View, span: int) -> Index | None:
    """How far each lane's element is from the first's, if that is the same in every vector."""
    lanes = np.arange(min(span, view.shape[-1]))
    if view.strides is not None:
        return lanes * view.strides[-1]
    index = view.elements()
    along = np.arange(index.shape[-1])
    offsets = (index - index[..., along - along % span]).reshape(-1, len(along))
    is_regular = (offsets == offsets[0, along % span]).all()
    return np.resize(offsets[0], len(lanes)) if is_regular else None


def access_cycles(view: View, span: int) -> float:
    """Estimated cycles to read one vector: at once, with a shuffle, or lane by lane."""
    if (offsets := pattern(view, span)) is None:
        return 2 * min(span, view.shape[-1])
    if not offsets.any() or (offsets == np.arange(len(offsets))).all():
        return 0.5
    return 1 if np.ptp(offsets) < 2 * span else len(offsets)


def vectors(shape: Shape, span: int) -> int:
    return math.prod(shape[:-1]) * math.ceil(shape[-1] / span)


class _Planner:
    """Plans the layout `alone`, loop by loop. Each loop runs along the axis that is cheapest for
    its operands, and what it writes is laid out along that axis too.
    """

    def __init__(self, lowered: Lowered, schedule: Schedule, lanes: int) -> None:
        fused = [fuse(stage) for stage in schedule.stages]
        self.lanes, self.window, self.cases = lanes, schedule.window, lowered.cases.buffer
        self.written = [{s.write.buffer for s in stage} for stage in schedule.stages]
        self.places: dict[Buffer, Index | None] = dict.fromkeys(lowered.outside)
        self.stages: list[list[Loop]] = [[] for _ in fused]
        for stage, loops in enumerate(fused):
            for loop in loops:
                orderings = list(_orderings([_renumbered(s, self.places) for s in loop]))
                best = min(orderings, key=lambda ordering: self._cycles(ordering, stage))
                best = self._laid_out(best)
                if best[0].op in CONTRACTIONS:
                    best = [self._repacked(best[0], stage)]
                self.stages[stage].append(best)

    def _cycles(self, loop: Loop, stage: int) -> float:
        first = loop[0]
        turns, writes = vectors(first.write.shape, self.lanes), {s.write.buffer for s in loop}
        if first.op in CONTRACTIONS:
            repacking = sum(
                view.elements().size / self._reuse(first, view, stage)
                for view in first.reads[:2]
                if self._scattered(view)
            )
            if first.op == "total" and first.write.strides and first.write.strides[-1] > 1:
                repacking += first.write.index.size / self.window  # the update must turn it back
            return repacking + turns * first.reads[0].shape[-1] / 2
        views = [view for s in loop for view in s.reads if view.buffer not in writes]
        views += [s.write for s in loop if s.write.buffer in self.places]
        return turns * (len(loop) / 2 + sum(access_cycles(view, self.lanes) for view in views))

    def _scattered(self, factor: View) -> bool:
        return access_cycles(factor.moved(np.swapaxes, -1, -2), self.lanes) >= 1

    def _reuse(self, statement: Statement, factor: View, stage: int) -> float:
        return {ENTER: 1000, BEFORE: self.window}.get(self._ready(statement, factor, stage), 1)

    def _ready(self, statement: Statement, factor: View, stage: int) -> int:
        """The stage in which a copy of this factor can be made least often."""
        if stage not in (FORWARD, BACKWARD) and statement.op != "total":
            return stage
        buffer, written = factor.buffer, self.written
        if buffer is self.cases or buffer in written[FORWARD] | written[BACKWARD]:
            return min(stage, BACKWARD)
        return BEFORE if buffer in written[BEFORE] | written[AFTER] else ENTER

    def _repacked(self, statement: Statement, stage: int) -> Statement:
        """A factor that does not lie along the vectors is first copied so that it does."""
        reads = list(statement.reads)
        for k, factor in enumerate(reads[:2]):
            if self._scattered(factor):
                source = View(factor.buffer, factor.elements()).moved(np.swapaxes, -1, -2)
                *rest, length = source.shape
                packed = View.new((*rest, length + -length % self.lanes))[..., :length]
                ready = self._ready(statement, factor, stage)
                self.stages[ready].append([Statement("copy", packed, (source,))])
                reads[k] = packed.moved(np.swapaxes, -1, -2).broadcast(factor.shape)
        return Statement(statement.op, statement.write, tuple(reads))

    def _laid_out(self, loop: Loop) -> Loop:
        """Fix the order of elements in the buffers that this loop is the first to touch."""
        fresh: dict[Buffer, Index | None] = {}
        for statement in loop:
            for view in statement.reads:
                if view.buffer not in fresh:
                    self.places.setdefault(view.buffer, None)
            if (buffer := statement.write.buffer) not in self.places and buffer not in fresh:
                fresh[buffer] = _transposing(statement.write)
        self.places |= fresh
        return [_renumbered(statement, fresh) for statement in loop]


def _transposing(write: View) -> Index | None:
    """A new place for each element of the buffer, such that the view's last axis is unbroken."""
    length, size = write.shape[-1], write.buffer.size
    stride = write.strides[-1] if write.strides else 0
    if stride <= 1 or size % (length * stride):
        return None
    return np.arange(size).reshape(-1, stride, length).swapaxes(1, 2).ravel()


def _renumbered(statement: Statement, places: dict[Buffer, Index | None]) -> Statement:
    def placed(view: View) -> View:
        if (place := places.get(view.buffer)) is None:
            return view
        return View(view.buffer, np.asarray(place[view.elements()])).broadcast(view.shape)

    return Statement(statement.op, placed(statement.write), tuple(map(placed, statement.reads)))


def _orderings(loop: Loop) -> Iterator[Loop]:
    """The loop in each of its shapes, with each axis last."""
    for shape in _shapes(loop):
        for axis in reversed(range(len(shape))):
            yield _shaped(loop, shape, axis)


def _plainest(loop: Loop) -> Loop:
    """The simplest loop nest in which the most views have strides."""
    orderings = [_shaped(loop, shape, len(shape) - 1) for shape in _shapes(loop)]
    return min(
        orderings, key=lambda ordering: sum(view.strides is None for view in views_of(ordering))
    )


def _shapes(loop: Loop) -> list[Shape]:
    """The shapes in which the loop could run, fewest axes first."""
    views = [loop[0].write] if loop[0].op in CONTRACTIONS else views_of(loop)
    shapes = {tuple(n for n in view.shape if n > 1) or (1,) for view in views}
    if loop[0].op not in CONTRACTIONS:
        shapes.add((views[0].index.size,))
    return sorted(shapes, key=lambda shape: (len(shape), shape))


def _shaped(loop: Loop, shape: Shape, last: int) -> Loop:
    def shaped(view: View, *depth: int) -> View:
        index = view.index.reshape(*shape, *depth)
        return View(view.buffer, np.moveaxis(index, last, len(shape) - 1))

    def whole(s: Statement) -> Statement:
        factors = 2 if s.op in CONTRACTIONS else 0
        reads = [shaped(view, view.shape[-1]) for view in s.reads[:factors]]
        return Statement(s.op, shaped(s.write), (*reads, *map(shaped, s.reads[factors:])))

    return [whole(statement) for statement in loop]


def views_of(loop: Iterable[Statement]) -> list[View]:
    return [view for statement in loop for view in (statement.write, *statement.reads)]
