import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from slotlab.tasks import TASKS
from slotlab.tasks.machine import Machine, Transition
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of


@pytest.fixture(params=[kind for kind in TASKS if kind != "neurogym"], scope="module")
def machine(request):
    return TASKS[request.param]()


def draw(machine, seeds, steps, purpose=Purpose.TRAIN, occasion=0):
    return sampler_of(machine).draw(Stream.start(np.array(seeds), purpose, occasion), steps)


def test_sampled_targets_are_the_machines_answers(machine):
    for source in (machine, machine.for_probe()):
        sample = draw(source, [3], 3000)
        targets = [(*machine.responses, "-")[k] for k in sample.response[:, 0]]
        if machine.targets is not None:
            targets = [f"{y:z.2f}" for y in machine.targets[sample.symbol[:, 0], 0]]
        if machine.predicts:
            assert targets[:-1] == [machine.symbols[k] for k in sample.symbol[1:, 0]]
        else:
            assert targets == machine.answers(sample.symbol[:, 0])


def test_the_probe_takes_the_same_transitions_more_evenly(machine):
    natural, balanced = machine.frequencies(), machine.for_probe().frequencies()
    used = natural > 1e-8
    assert np.array_equal(used, balanced > 1e-8)
    # It is at least as even as choosing uniformly in each state, too.
    allowed = (machine.probability > 0) / (machine.probability > 0).sum(1, keepdims=True)
    uniform = Machine(**vars(machine) | {"probability": allowed}).frequencies()
    for other in (natural, uniform):
        assert stats.entropy(balanced[used]) > stats.entropy(other[used]) - 1e-6


def test_the_probe_makes_the_rarest_transition_of_12ax_commoner():
    machine = TASKS["12ax"]()
    natural, balanced = machine.frequencies(), machine.for_probe().frequencies()
    assert balanced[natural > 1e-8].min() > 2 * natural[natural > 1e-8].min()


@given(seeds=st.lists(st.integers(0, 2**32), min_size=1, max_size=40), cut=st.integers(0, 50))
def test_a_stream_depends_on_its_seed_alone(machine, seeds, cut):
    sampler, stream = sampler_of(machine), Stream.start(np.array(seeds), Purpose.TRAIN)
    together = np.concatenate([sampler.draw(stream, n).symbol for n in (cut, 50 - cut)])
    assert np.array_equal(together[:, -1], draw(machine, seeds[-1:], 50).symbol[:, 0])


def test_seeds_purposes_and_occasions_have_streams_of_their_own(machine):
    streams = [
        row.tobytes()
        for purpose in Purpose
        for occasion in range(3)
        for row in draw(machine, range(50), 100, purpose, occasion).symbol.T
    ]
    assert len(set(streams)) == len(streams)


def coin(heads, response="L"):
    def transition(state, symbol):
        return Transition(heads if symbol == "h" else 0.5, response, "toss", 0)

    words = {"symbols": "ht", "responses": "LR", "trial_types": ["toss"]}
    return Machine.explore(0, transition, **words, epoch_steps=10, example="ht")


def test_probabilities_must_add_up():
    with pytest.raises(ValueError, match="add up to 1"):
        coin(0.7)


def test_a_step_may_ask_for_no_response():
    machine = coin(0.5, response=None)
    assert machine.answers([0, 1]) == ["-", "-"]
    assert (draw(machine, [0], 9).response == -1).all()
