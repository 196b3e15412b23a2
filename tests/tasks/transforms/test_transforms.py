"""Loops of other lengths, withholding and swaps, against regular expressions."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from slotlab.tasks import TASKS
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of
from slotlab.tasks.transforms.language import is_legal, path, smallest, tree
from slotlab.tasks.transforms.loops import unbounded, with_length
from slotlab.tasks.transforms.swaps import gives_away, swapped, with_new_symbols
from slotlab.tasks.transforms.withholding import restricted, watch_patterns, watch_strings

TWELVE = TASKS["12ax"]()
PAIR = "[ABC][XYZ]"


def stream(machine, steps=4000, seed=0):
    sample = sampler_of(machine).draw(Stream.start(np.array([seed]), Purpose.TRAIN), steps)
    return machine.spell(sample.symbol[:, 0]), sample


@pytest.mark.parametrize(
    ("kind", "loop"),
    [
        ("12ax", f"[12](?:{PAIR}){{7}}"),
        ("12ax-digit", "[12][PQ]{7}"),
        ("12ax-cue", "[12](?:[APQ][PQ]){7}"),
        ("ax-cpt", r"[AB]\.{7}[XY]"),
        ("running-parity", "#[01]{7}"),
        ("store-ignore-recall", "(?:I-. )*S1-. (?:I-. ){7}R1 "),
        ("reber", "B(?:TS{7}X(?:S|XT{7}V(?:PXT{7}V)*(?:V|PS))|PT{7}V(?:PXT{7}V)*(?:V|PS))E"),
    ],
)
def test_every_loop_has_the_length_that_was_asked_for(kind, loop):
    machine = TASKS[kind]()
    text, sample = stream(with_length(machine, 7))
    assert re.match(f"(?:{loop})*", text).end() > 0.95 * len(text)
    assert np.array_equal(sample.response, machine.response[machine.walk(sample.symbol)])


@pytest.mark.parametrize(("most", "pairs"), [(2, "{1,2}"), (None, "+")])
def test_a_domain_has_exactly_the_legal_strings(most, pairs):
    machine = TASKS["12ax"](max_pairs=2)
    machine = smallest(machine if most else unbounded(machine))
    levels = tree(machine, np.zeros(1, int), 6, 10**6)
    found = {machine.spell(path(levels, k)[1]) for k in range(len(levels[-1].symbol))}
    legal = re.compile(f"(?:[12](?:{PAIR}){pairs})+")
    every = map("".join, itertools.product(machine.symbols, repeat=6))
    assert found == {s for s in every if any(legal.fullmatch(s + end) for end in ("", "X", "AX"))}
    assert len(machine.following) == (12 if most else 9)


@pytest.mark.parametrize("kind", [kind for kind in TASKS if kind != "neurogym"])
def test_the_smallest_unbounded_machine_allows_and_answers_what_the_task_draws(kind):
    machine = TASKS[kind]()
    wide, symbols = smallest(unbounded(machine)), stream(machine, 500)[1].symbol[:, 0]
    assert is_legal(wide, symbols)
    assert wide.answers(symbols) == machine.answers(symbols)


@given(st.lists(st.sampled_from("12ABCXYZ?*"), min_size=2, max_size=5).map("".join))
def test_a_withheld_pattern_never_comes_and_its_watcher_sees_every_one(pattern):
    try:
        watcher = watch_patterns(TWELVE, [pattern])
        machine = restricted(TWELVE, watcher, False)
    except ValueError:
        assume(False)
    expression = pattern.replace("?", ".").replace("*", "[^12]*")
    text, sample = stream(machine)
    assert not re.search(expression, text)
    assert np.array_equal(sample.response, TWELVE.response[TWELVE.walk(sample.symbol)])
    text, sample = stream(TWELVE, 300)
    ends = sum(bool(re.search(f"{expression}$", text[: k + 1])) for k in range(len(text)))
    assert watcher.sightings(np.zeros(1, np.int64), sample.symbol).tolist() == [ends]


def test_a_pattern_cannot_form_across_two_stages():
    watcher = watch_patterns(TWELVE, ["X1"])
    assert {stream(restricted(TWELVE, watcher, True), 1, seed)[0] for seed in range(40)} == {"2"}


def test_a_training_set_has_so_many_strings_and_holds_the_smaller_sets():
    sets = [
        set(re.findall("[12][^12]*", stream(restricted(TWELVE, watcher, False), 60_000)[0])[:-1])
        for watcher in (watch_strings(TWELVE, count, 0) for count in (10, 50))
    ]
    assert list(map(len, sets)) == [10, 50]
    assert sets[0] < sets[1]


def test_swaps_reverse_the_rule_and_shift_it_to_new_cues():
    wider = with_new_symbols(TWELVE, ["D", "E"])
    assert stream(wider)[1].symbol.max() == 7
    reversal, shift = swapped(wider, ["1 2"], []), swapped(wider, ["AD", "b e"], [])
    assert "".join(reversal.answers(wider.read("1AXBY2AXBY"))) == "LLLLRLLRLL"
    assert "".join(shift.answers(wider.read("1DXEY2EY"))) == "LLRLLLLR"
    assert set(stream(shift)[0]) == set("12CDEXYZ")
    assert "".join(swapped(TWELVE, [], ["L R"]).answers(TWELVE.read("1AX"))) == "RRL"


def test_a_stage_gives_a_rule_away_if_it_teaches_what_only_that_rule_has():
    task = TASKS["12ax"](fillers=2)
    reversal = swapped(task, ["1 2"], [])
    assert gives_away(TASKS["12ax-cue"](), task, reversal) == "2AP"
    assert gives_away(reversal, task, reversal) == "1AX"
    for clean in (task, TASKS["12ax-cue"](by_digit=True), TASKS["12ax-digit"]()):
        assert gives_away(clean, task, reversal) == ""
