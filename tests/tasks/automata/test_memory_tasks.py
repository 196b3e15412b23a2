import numpy as np
import pytest
from scipy import stats

from slotlab.tasks import TASKS
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of


def respond(machine, text):
    return "".join(machine.answers(machine.read(text)))


def stream(machine, steps=60_000):
    sample = sampler_of(machine).draw(Stream.start(np.array([0]), Purpose.TRAIN), steps)
    return [machine.symbols[k] for k in sample.symbol[:, 0]]


@pytest.mark.parametrize(
    ("kind", "settings", "text", "expected"),
    [
        (
            "store-ignore-recall",
            {"stores": 2},
            "I-D S1-A I-B S2-C I-A I-E R1 I-A I-C S1-D I-E R1 I-B R2",
            "DABCAEAACDEDBC",
        ),
        ("store-ignore-recall", {}, "S1-C I-A R1 R1", "CAC-"),
        ("ax-cpt", {}, "A.XA.YB.XB.Y", "L-RL-LL-LL-L"),
        ("serial-recall", {}, "E1-C E2-A E3-J R1 R2 R3", "---CAJ"),
        ("12ax-digit", {}, "2PQP1Q2PP", "RRRRLLRRR"),
        ("12ax-cue", {}, "1APQP2AQ", "LLRLLLLR"),
        ("12ax-cue", {"by_digit": True}, "1APQP2AQ", "LLRLLLLL"),
        ("12ax-cue", {"cue": "B", "by_digit": True}, "1BP2BQ", "LLLLLR"),
    ],
)
def test_worked_examples(kind, settings, text, expected):
    assert respond(TASKS[kind](**settings), text) == expected


def test_ax_cpt_has_the_published_proportions():
    text = "".join(stream(TASKS["ax-cpt"](delay=2)))
    counts = [text.count(f"{cue}..{probe}") for cue, probe in ("AX", "AY", "BX", "BY")]
    assert stats.chisquare(counts, 15_000 * np.array([0.7, 0.1, 0.1, 0.1])).pvalue > 0.01


def test_the_context_indices():
    errors = {"AX": np.array([7]), "AY": np.array([3]), "BX": np.array([0])}
    trials = {"AX": np.array([140]), "AY": np.array([20]), "BX": np.array([20])}
    found = TASKS["ax-cpt"]().metrics(errors, trials)
    assert found["proactive_index"] == pytest.approx((3.5 - 0.5) / (3.5 + 0.5))
    hits, false_alarms = stats.norm.ppf([133.5 / 141, 0.5 / 21])
    assert found["d_prime_context"] == pytest.approx(hits - false_alarms)


def test_store_ignore_recall_chooses_uniformly_among_legal_actions():
    full, counts = set(), {"I": 0, "1": 0, "2": 0}
    for symbol in stream(TASKS["store-ignore-recall"](stores=2)):
        store = "I" if symbol[0] == "I" else symbol[1]
        counts[store] += 1
        if store != "I":
            assert (symbol[0] == "R") == (store in full)
            full ^= {store}
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_serial_recall_trains_and_tests_on_lists_apart():
    machine = TASKS["serial-recall"](lists=300)
    trained, tested = (
        set(map(tuple, np.reshape(stream(source), (-1, 6))))
        for source in (machine, machine.for_test())
    )
    assert (len(trained), len(tested), trained & tested) == (300, 300, set())
    assert set(map(tuple, np.reshape(stream(machine.for_probe()), (-1, 6)))) == trained
    active = np.array(machine.inputs)[machine.features[machine.read("E2-C")[0]] > 0]
    assert active.tolist() == ["position 2", "encode", "item C"]


@pytest.mark.parametrize("gap", [2, 16])
def test_the_gap_between_digits_is_uniform(gap):
    digits = np.flatnonzero(np.isin(stream(TASKS["12ax-digit"](max_gap=gap), 600_000), ["1", "2"]))
    counts = np.bincount(np.diff(digits) - 1)
    assert (counts[0], len(counts)) == (0, gap + 1)
    assert stats.chisquare(counts[1:]).pvalue > 0.01
