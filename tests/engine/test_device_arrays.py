"""Arrays on a device against NumPy's, and portable loops against numba's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numba import prange

from slotlab.engine.cuda.arrays import DeviceArray
from slotlab.engine.cuda.devices import DeviceError
from slotlab.engine.cuda.matrix import Fields, Matrix
from slotlab.tasks import draws
from slotlab.tasks.sampler import Purpose, Stream, normals
from slotlab.tasks.task import sampler_of
from slotlab.training.tally import Tally

SHAPE = (5, 2, 3)
ROWS = st.lists(st.integers(-5, 4), max_size=5, unique_by=lambda row: row % 5)
INDICES = st.one_of(
    basic_indices(SHAPE, min_dims=1, allow_newaxis=True),
    ROWS.map(lambda rows: np.array(rows, np.int64)),
    ROWS.map(lambda rows: (np.array(rows, np.int64), 1)),
    ROWS.map(lambda rows: np.isin(np.arange(5), rows)),
)


def population(device):
    host = {"odd": np.arange(5, dtype=np.float32)}
    host |= {kind: np.arange(30, dtype=kind).reshape(SHAPE) for kind in ("float32", "uint64")}
    matrix = Matrix.of(Fields({k: (a.shape[1:], a.dtype) for k, a in host.items()}), host, device)
    return host, matrix


@given(st.sampled_from(["float32", "uint64"]), INDICES, INDICES)
def test_reads_and_writes_are_those_of_numpy(device, key, written, read):
    host, matrix = population(device)
    arrays = matrix.arrays()
    np.testing.assert_array_equal(np.asarray(arrays[key][read]), host[key][read], strict=True)
    for each in (host, arrays):
        each[key][written] = each[key][written] + 100
    assert matrix.writes or not host[key][written].size
    np.testing.assert_array_equal(np.asarray(arrays[key][read]), host[key][read], strict=True)
    np.testing.assert_equal({k: array.copy() for k, array in arrays.items()}, host)


@pytest.mark.parametrize(
    "write",
    [
        lambda array: np.asarray(array).fill(0),
        lambda array: np.copyto(array, 0),
        lambda array: array.fill(0),
        lambda array: np.add.at(array, [0], 1),
        lambda array: array.reshape(-1).__setitem__(0, 1),
        lambda array: array[::-1].__setitem__(0, 1),
    ],
)
def test_a_write_that_would_be_lost_is_an_error(device, write):
    with pytest.raises(ValueError, match="read-only"):
        write(population(device)[1].arrays()["float32"])


def test_a_learner_out_of_range_is_refused_on_the_host(device):
    with pytest.raises(IndexError):
        population(device)[1].arrays()["odd"][np.array([5])]


@pytest.mark.parametrize("task", ["12ax", "grammar"])
def test_streams_noise_and_tallies_are_those_of_the_cpu(trainer_for, device, task):
    """The first run of a loop is checked as it goes, so each is run twice."""
    sampler, found = sampler_of(trainer_for(task={"kind": task}).machine), []
    for hold in (np.asarray, lambda array: DeviceArray.of(array, device)):
        stream = sampler.placed(Stream.start(np.arange(70), Purpose.TRAIN), hold)
        totals = np.zeros((3, 70), like=stream.state)
        for steps in (3, 41):
            sample, noise = sampler.draw(stream, steps), normals(stream.counter, steps, 2)
            Tally(*totals).add(sample, {"loss": noise[:, 0], "error": noise[:, 1]})
        assert type(noise) is type(sample.symbol) is type(stream.state)
        found.append([array.copy() for array in (*sample, *stream, noise, totals)])
    np.testing.assert_equal(*found)


@draws.portable
def branching(values):
    for k in prange(len(values)):
        if values[k] > 0:
            values[k] = 0


@draws.portable
def running_sum(values, total):
    for k in prange(len(values)):
        total[0] += values[k]
        values[k] = total[0]


def test_a_loop_that_is_not_portable_is_caught(device):
    values = DeviceArray.of(np.arange(1, 9), device)
    with pytest.raises(TypeError, match="cannot branch"):
        branching(values)
    with pytest.raises(DeviceError, match="in running_sum it gave"):
        running_sum(values, np.zeros(1, np.int64))
