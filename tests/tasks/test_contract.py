"""What every registered task must do, whatever its kind."""

import numpy as np
import pytest

from slotlab.studies.config.features import features_of
from slotlab.studies.config.tables.task import build_task, resolve_task
from slotlab.tasks import TASKS
from slotlab.tasks.data import DATASETS
from slotlab.tasks.sampler import Purpose, Sample, Stream
from slotlab.tasks.task import same_stream, sampler_of
from slotlab.training.encodings import encoding_class
from slotlab.training.encodings.losses import LOSSES
from slotlab.training.targets import Targets

SETTINGS = {"neurogym": {"recorded_steps": 11_000}, "table": {"path": "rows.csv", "target": "y"}}
SEEDS = np.array([5, 0, 2**31])


@pytest.fixture(params=[*TASKS, *DATASETS], scope="module")
def task(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    rows = "".join(f"{k * k % 41 / 7},{'ab'[k % 3 == 0]}\n" for k in range(1, 21))
    (folder / "rows.csv").write_text("x,y\n" + rows)
    table = {"kind": request.param} | SETTINGS.get(request.param, {})
    return build_task(resolve_task(table, folder))


def drawn(task, seeds, *lengths):
    sampler, stream = sampler_of(task), Stream.start(seeds, Purpose.TRAIN)
    pieces = [sampler.draw(stream, length) for length in lengths]
    return Sample._make(map(np.concatenate, zip(*pieces, strict=True)))


def test_a_stream_depends_on_its_seed_alone(task):
    together, alone = drawn(task, SEEDS, 17, 183), drawn(task, SEEDS[1:2], 200)
    np.testing.assert_equal([field[:, 1:2] for field in together], list(alone))
    assert (together.symbol != alone.symbol).any()


@pytest.mark.parametrize("form", ["for_probe", "for_test", "without_test_cases"])
def test_each_form_asks_for_responses_that_the_task_has(task, form):
    changed = getattr(task, form)()
    task.check_substitute(changed)
    response = changed.scored(drawn(changed, SEEDS, 300)).response
    assert -1 <= response.min() <= response.max() < len(task.responses)
    assert (response >= 0).any(0).all()


def test_steps_carry_the_tasks_number_in_a_joint_sampler(task):
    sampler = sampler_of(task.numbered(3), task.numbered(7))
    stream = Stream.start(SEEDS, Purpose.TRAIN)
    stream.state[:] = sampler.starts[[0, 1, 0]]
    assert (sampler.draw(stream, 40).task == [3, 7, 3]).all()
    assert same_stream(task, task.numbered(3))


def test_its_evaluation_set_is_the_same_each_time_and_fits_its_encoding(task):
    cases = task.evaluation_set(recurrent=False)
    first, again = (list(cases.samples(SEEDS, Purpose.SCORE, 0, 300)) for _ in range(2))
    np.testing.assert_equal(first, again)
    encoding = encoding_class(task)(task, LOSSES["squared-error"], 2, Targets.of(task))
    shapes = {key: array.shape for key, array in encoding.cases(first[0]).items()}
    assert shapes == {k: (len(first[0].symbol), *s, 3) for k, s in encoding.shapes.items()}
    assert encoding.features.shape[1] == len(task.inputs)


def test_it_describes_itself_and_refuses_only_features_that_exist(task):
    tables = "withhold", "suites", "relearning", "analysis", "training", "growth", "remedy"
    features = features_of(task, {key: {} for key in (*tables, "curriculum")})
    assert task.refuses.keys() <= features.keys()
    assert task.preview(0) == task.preview(0) != ""
