import re

import numpy as np
import pytest

from slotlab.tasks.automata.counting import counter
from slotlab.tasks.automata.finite import parity, sine, two_spirals
from slotlab.tasks.automata.reber import embedded_reber, reber
from slotlab.tasks.automata.twelve_ax import twelve_ax
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of

REBER = "B(?:TS*X(?:XT*VP)*(?:S|XT*VV)|PT*V(?:V|P(?:XT*VP)*(?:S|XT*VV)))E"


def drawn(machine, steps=6000):
    return sampler_of(machine).draw(Stream.start(np.array([0]), Purpose.TRAIN), steps).symbol[:, 0]


def test_the_spirals_are_the_benchmarks():
    machine = two_spirals()
    trained, tested = machine.probability[0] > 0, machine.held_out[0] > 0
    assert (trained.sum(), tested.sum(), (trained & tested).sum()) == (194, 192, 0)
    points, classes = machine.features[trained], machine.response[0, trained]
    expected = [[0, 6.5], [1.25589, 6.31381], [6, 0], [0, 0.5]]
    np.testing.assert_allclose(points[classes == 1][[0, 1, 8, 96]], expected, atol=1e-4)
    np.testing.assert_array_equal(points[classes == 0], -points[classes == 1])


@pytest.mark.parametrize("sweep", [False, True])
def test_parity_holds_out_its_share(sweep):
    machine = parity(6, held_out=0.25, sweep=sweep)
    trained, tested = set(drawn(machine)), set(drawn(machine.for_test()))
    assert (len(trained), len(tested), trained & tested) == (48, 16, set())
    assert np.array_equal(machine.response[0], machine.features.prod(1) < 0)
    assert set(machine.truth_table.script(1)[0]) == trained
    with pytest.raises(ValueError, match="leaves 4 of 4"):
        parity(2, held_out=0.01)


def test_the_sine_is_tested_between_its_points():
    machine = sine(cycles=1, points=5)
    assert machine.features[:, 0].tolist() == [-1, -0.5, 0, 0.5, 1, -0.75, -0.25, 0.25, 0.75]
    assert machine.targets[:5, 0] == pytest.approx([0, -1, 0, 1, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("machine", "string"), [(reber(), REBER), (embedded_reber(), f"B(?:T{REBER}T|P{REBER}P)E")]
)
def test_the_reber_grammars(machine, string):
    symbols = drawn(machine)
    text = "".join(machine.symbols[k] for k in symbols)
    assert len(re.match(f"(?:{string})+", text)[0]) > len(text) - 60
    answers, followers = machine.answers(symbols), {}
    for answer, following in zip(answers, text[1:], strict=False):
        followers.setdefault(answer, set()).add(following)
    assert followers == {answer: set(answer) for answer in machine.responses}


def test_12ax_can_be_tested_on_longer_loops():
    machine = twelve_ax(test_pairs=12)
    for source, lengths in ((machine, {2, 4, 6, 8}), (machine.for_test(), {24})):
        text = "".join(machine.symbols[k] for k in drawn(source))
        assert set(map(len, re.split("[12]", text)[1:-1])) == lengths
    assert np.array_equal(drawn(machine), drawn(twelve_ax()))


def test_a_counter_can_be_tested_on_longer_strings():
    machine = counter(max_length=4, test_length=30)
    for source, lengths in ((machine, {1, 2, 3, 4}), (machine.for_test(), {30})):
        strings = "".join(machine.symbols[k] for k in drawn(source)).split("#")[1:-1]
        assert set(strings) == {"1" * length for length in lengths}
