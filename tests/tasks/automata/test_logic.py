import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from slotlab.tasks.automata.counting import counter, running_parity
from slotlab.tasks.automata.logic import logic
from slotlab.tasks.automata.operators import NAMED, read_operators
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of

RULES = {"AND": operator.and_, "OR": operator.or_, "NOT": lambda a, b: 1 - a, "XOR": operator.xor}


def stream(machine, steps):
    sample = sampler_of(machine).draw(Stream.start(np.array([0]), Purpose.TRAIN), steps)
    return sample.symbol[:, 0], sample.response[:, 0]


def test_the_sixteen_operators_have_names():
    tables = dict(read_operators(list(NAMED), 2, 0))
    assert sorted(tables.values()) == [f"{k:04b}" for k in range(16)]
    for name, rule in (RULES | {"IMPLIES": operator.le, "IMPLIED": operator.ge}).items():
        answers = (int(rule(a, b)) for a, b in itertools.product((0, 1), repeat=2))
        assert tables[name] == "".join(map(str, answers))


@pytest.mark.parametrize("order", ["AND OR NOT XOR", "xor Not or AND"])
def test_the_published_codes_stay_with_their_operators(order):
    machine = logic(order.split())
    seen = machine.features[machine.read("AND:01 OR:10 NOT:00 XOR:11")]
    assert seen.tolist() == [[0, 0, 1], [0.25, 1, 0], [0.5, 0, 0], [0.75, 1, 1]]
    assert machine.blocks.sequence == order.upper().split()
    assert logic(["OR", "AND"], codes=[2, -1]).features[[0, 4], 0].tolist() == [-1, 2]


@pytest.mark.parametrize("sweep", [False, True])
@pytest.mark.parametrize("operands", ["together", "serial"])
@pytest.mark.parametrize("cue", ["scalar", "one-hot", "once"])
def test_the_inputs_alone_give_the_answers(cue, operands, sweep):
    whole = logic(cue=cue, operands=operands, sweep=sweep, order="interleaved")
    for machine in (whole, *whole.blocks.parts.values()):
        symbols, responses = stream(machine, 1500)
        name, bits, asked = None, [], []
        for x, response in zip(machine.features[symbols].tolist(), responses, strict=True):
            cued, rest = x[:-2], [int(value) for value in x[-2:]]
            if cue == "scalar" or any(cued):
                name = list(RULES)[int(4 * cued[0]) if cue == "scalar" else cued.index(1)]
            if cue == "once" and any(cued):
                assert (response, rest) == (-1, [0, 0])
                continue
            bits = rest if operands == "together" else [*bits * (1 - rest[1]), rest[0]]
            assert response == (RULES[name](*bits) if len(bits) == 2 else -1)
            asked += [(name, *bits)] * (len(bits) == 2)
        counts = np.unique(asked, axis=0, return_counts=True)[1]
        assert len(counts) == 4 * len(machine.trial_types)
        assert np.ptp(counts) <= 1 if sweep else stats.chisquare(counts).pvalue > 0.001


def test_a_cue_that_comes_once_comes_once_and_none_never():
    block = logic(cue="once").blocks.parts["NOT"]
    assert np.flatnonzero(block.features[stream(block, 500)[0], :4].any(1)).tolist() == [0]
    assert logic(cue="none").inputs == ("operand 1", "operand 2")


def test_given_and_random_tables_of_eight_inputs():
    table = "".join(str(int(k % 7 == 0)) for k in range(256))
    machine = logic([f"seventh = {table}", "random", "XOR"], inputs=8, cue="one-hot")
    symbols, responses = stream(machine.blocks.parts["SEVENTH"], 3000)
    numbers = machine.features[symbols, 3:] @ 2 ** np.arange(7, -1, -1)
    assert np.array_equal(responses, numbers % 7 == 0)
    assert len(set(numbers)) == 256
    first, again, other = (read_operators(["random"] * 2, 8, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert first[0][1] != first[1][1]
    assert read_operators([[0, 1, 1, 0], "0, 1, 1, 0"], 2, 0) == [("0110", "0110")] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"operators": ["AND", "XORR"]}, "unknown operator 'XORR'. The nearest is 'XOR'"),
        ({"operators": ["011"]}, "truth table '011' has 3 entries, but 2 inputs need 4"),
        ({"operators": ["m=00010111"]}, "'m=00010111' has 8 entries.*set inputs = 3"),
        ({"operators": [[0, 1, 2, 0]]}, "'0 1 2 0' may hold only 0 and 1"),
        ({"operators": ["f=0110", "F=1001"]}, "two different operators are named F"),
        ({"operators": ["<b>=0110"]}, "a name is up to 24 letters"),
        ({"operators": ["random"] * 65}, "65 operators; the limit is 64"),
        ({"sequence": ["nand"]}, "unknown operator 'nand' in sequence"),
        ({"block": [10, 20]}, "2 lengths, but there are 4 blocks"),
        ({"codes": [0.5]}, "1 numbers, but there are 4 operators"),
        ({"repeats": 251}, "1,004 blocks"),
    ],
)
def test_a_mistake_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        logic(**settings)


@given(st.text("01#", max_size=40), st.sampled_from([0, 3, 8]), st.integers(2, 5))
def test_running_parity_and_counting(text, max_length, k):
    machine = running_parity(max_length) if k == 2 else counter(k, max_length)
    ones = [text[: at + 1].rpartition("#")[2].count("1") for at in range(len(text))]
    expected = ["-" if symbol == "#" else str(n % k) for symbol, n in zip(text, ones, strict=True)]
    assert machine.answers(machine.read(text)) == expected


def test_parity_strings_have_every_length_up_to_the_most():
    text = "".join("01#"[k] for k in stream(running_parity(5), 2000)[0])
    assert set(map(len, text.split("#")[1:-1])) == {1, 2, 3, 4, 5}
    assert 2 not in stream(running_parity(0), 2000)[0]
