"""What every registered observer must do."""

import functools

import numpy as np
import pytest

from slotlab.engine.rule import GROUPS
from slotlab.studies.config.reading import read_study
from slotlab.training import block as blocks
from slotlab.training.backends import choose_backend
from slotlab.training.observers import OBSERVERS, declared_tables, observers_of
from slotlab.training.table_buffer import joined

# Each observer must apply to one of these.
STUDIES = [
    {
        "task": {"kind": "12ax"},
        "model": {"kind": "gated-memory"},
        "training": {"max_epochs": 6, "test_steps": 200, "stop_when_solved": False},
        "curriculum": {"stages": [{"task": {"max_pairs": 1}, "epochs": 2}]},
        "analysis": {"track": ["errors"], "every": 2, "steps": 200, "score_steps": 50},
        "withhold": {"patterns": ["1CZ"]},
        "suites": {"long": {"lengths": [6], "steps": 200}},
    },
    {
        "task": {"kind": "four-tasks", "train": 32, "validation": 16, "test": 16},
        "model": {"kind": "mlp", "hidden": [3]},
        "training": {"max_epochs": 3},
    },
]


@functools.cache
def trainer_of(study):
    return read_study(STUDIES[study]).conditions[0].trainer()


@functools.cache
def outcome(observer, resume=False, present=True):
    """The tables and the learners, with this observer alone or with none."""
    trainer = next(t for t in map(trainer_of, range(len(STUDIES))) if observer.applies(t))
    needed = [each for each in observers_of(trainer) if each.__name__ == "Audit"]  # for its arrays
    with pytest.MonkeyPatch.context() as patch:
        watching = [*dict.fromkeys([*needed, observer] if present else needed)]
        patch.setattr(blocks, "observers_of", lambda _: watching)
        block, parts = blocks.Block(trainer, choose_backend(trainer), range(3)), {}
        while not block.done:
            progress = block.advance(0)
            for name, table in progress.tables.items():
                parts.setdefault(name, []).append(table)
            if resume and not block.done:
                block = blocks.Block(trainer, block.backend, range(3), saved=block.state())
    (learners,) = progress.learners.values()
    return {name: joined(tables) for name, tables in parts.items()}, learners


@pytest.fixture(params=OBSERVERS, ids=lambda observer: observer.__name__)
def observer(request):
    return request.param


def test_it_writes_only_the_tables_and_columns_that_are_declared(observer):
    tables, without = outcome(observer)[0], outcome(observer, present=False)[0]
    assert tables.keys() - without.keys() <= {table.name for table in observer.tables}
    for name, table in tables.items():
        declared = declared_tables()[name].columns
        undeclared = [key for key in table if not any(c.matches(key) for c in declared)]
        assert undeclared == ["seed"]


def test_it_changes_nothing_that_the_rule_sees(observer):
    watched, alone = (outcome(observer, present=present)[1] for present in (True, False))
    for key in (key for key in alone if key.split("/")[0] in GROUPS):
        np.testing.assert_array_equal(watched[key], alone[key], key)


def test_a_checkpoint_after_every_epoch_changes_nothing(observer):
    np.testing.assert_equal(outcome(observer, resume=True), outcome(observer))
