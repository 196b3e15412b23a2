import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from slotlab.tasks.automata.twelve_ax import twelve_ax
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of

PLAIN, TRANSPARENT = twelve_ax(), twelve_ax(transparent=True)


def respond(machine, text):
    return "".join(machine.answers(machine.read(text)))


def stream(machine, steps=400_000):
    sample = sampler_of(machine).draw(Stream.start(np.array([0]), Purpose.TRAIN), steps)
    return "".join(np.array(machine.symbols)[sample.symbol[:, 0]])


def test_the_published_example():
    assert respond(PLAIN, "1AXBX2BY") == respond(PLAIN, "1 ax, bx 2by") == "LLRLLLLR"


@given(
    st.text("12ABCXYZ", max_size=60)
    | st.lists(st.sampled_from(["1", "2", "AX", "BY", "A", "C", "Z", "X"])).map("".join)
)
def test_any_string_is_answered_by_the_rule(text):
    for machine, gap in ((PLAIN, ""), (TRANSPARENT, "[CZ]*")):
        rule = re.compile(f"(1[^12]*A{gap}X|2[^12]*B{gap}Y)$")
        expected = "".join("LR"[bool(rule.search(text[: k + 1]))] for k in range(len(text)))
        assert respond(machine, text) == expected


def test_c_and_z_are_transparent_only_when_asked():
    assert (respond(PLAIN, "1AZCX"), respond(TRANSPARENT, "1AZCX")) == ("LLLLL", "LLLLR")


def test_a_foreign_symbol_is_named():
    with pytest.raises(ValueError, match="'Q', at position 3"):
        PLAIN.read("1AQ")


@pytest.mark.parametrize(
    ("variant", "targets"), [("standard", 0.306), ("follows-digit", 0.556), ("quarter", 0.25)]
)
def test_share_of_pairs_that_are_targets(variant, targets):
    machine = twelve_ax(variant)
    pairs = machine.frequencies()[:, machine.read("XYZ")].sum()
    assert machine.frequencies()[machine.response == 1].sum() / pairs == pytest.approx(
        targets, abs=5e-4
    )


def test_always_answering_l_scores_as_published():
    assert PLAIN.responses[PLAIN.majority_response()] == "L"
    assert PLAIN.frequencies()[PLAIN.response == 0].sum() == pytest.approx(0.873, abs=5e-4)
    assert PLAIN.epoch_steps == 150


@pytest.mark.parametrize(
    ("variant", "ax", "by", "other"),
    [("standard", 11, 11, 2), ("follows-digit", 10, 1, 1), ("quarter", 7, 7, 2)],
)
def test_sampled_pairs_after_a_1(variant, ax, by, other):
    loops = re.findall("1([^12]+)(?=[12])", stream(twelve_ax(variant)))
    counts = Counter(re.findall("..", "".join(loops)))
    odds = np.array([{"AX": ax, "BY": by}.get(pair, other) for pair in counts])
    assert len(counts) == 9
    assert stats.chisquare(list(counts.values()), odds / odds.sum() * counts.total()).pvalue > 1e-3


@pytest.mark.parametrize(("least", "most"), [(1, 4), (3, 7)])
def test_sampled_loops_are_well_formed_and_uniform_in_length(least, most):
    loops = re.findall("[12][^12]*", stream(twelve_ax(min_pairs=least, max_pairs=most)))[:-1]
    assert all(re.fullmatch("[12]([ABC][XYZ])+", loop) for loop in loops)
    counts = Counter((loop[0], len(loop) // 2) for loop in loops)
    assert set(counts) == {(digit, n) for digit in "12" for n in range(least, most + 1)}
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_trial_types():
    state, names = 0, []
    for symbol in PLAIN.read("1AXBYAZCXBZ"):
        names.append(PLAIN.trial_types[PLAIN.trial_type[state, symbol]])
        state = PLAIN.following[state, symbol]
    assert names[::2] == [
        "digit",
        "target",
        "wrong digit",
        "wrong probe",
        "wrong cue",
        "other pair",
    ]
