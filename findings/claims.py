"""What was claimed, what would bear it out, and how it is estimated. No result is written here."""

import functools

from estimates import Estimator, cell, gap, mean, passed_at_criterion, versus
from verdicts import Cases, Finding, Test

from slotlab.reports.sections.generalisation.training_size import size_by_strings
from slotlab.reports.sections.learning.plateaus import plateaus
from slotlab.reports.tables.table import decimal, percent

below, above, not_below, about = (
    functools.partial(Test, side) for side in ("below", "above", "not below", "about")
)


def each(test: Test | None = None, **cases: Estimator) -> Cases:
    return {name: (estimator, test) for name, estimator in cases.items()}


def only(estimator: Estimator, test: Test | None = None) -> Cases:
    return {"": (estimator, test)}


def shaped(test: Test | None, a: str, b: str, *relative_to: str) -> Cases:
    """A contrast of times, in each form of 12AX."""

    def within(variant: str) -> Estimator:
        first, second, *rest = (f"{name}, variant={variant}" for name in (a, b, *relative_to))
        return versus(first, second, "solved", *rest)

    return each(test, **{variant: within(variant) for variant in ("standard", "follows-digit")})


KRUEGER, FAHLMAN, CARUANA = "Krueger & Dayan 2009", "Fahlman & Lebiere 1990", "Caruana 1997"
CRITICISM, STREAM = "A criticism of Krueger & Dayan", "Reported of this stream, with no citation"
UNSHAPED, VARIANT = "unshaped, 4 fixed", "the form of 12AX"
TIME = "Time to solve, over "
NETS = [
    "3-4-4-1",
    *(f"layers, hidden={sizes}" for sizes in ([4], [16], [8, 8], [32, 32], [4, 4, 4])),
]
PARITY = {2: (1,), 3: (1,), 4: (2,), 5: (2, 3), 6: (3,), 7: (4, 5), 8: (4, 5)}
CELLS, WITHHELD = ("gated-memory", "lstm", "gru", "srn"), "suite/withheld/solved"
RATES = {"searched rates": "reversal", "one rate for both": "reversal-common"}
SPLITS = {"split by row": "", "by relevant bits": ", by relevant bits"}
MIDDLING = {
    "random": "spread=1.0",
    "batch": "learning_rate=1.0",
    "stochastic": "learning_rate=0.03",
}

OTHER_REGIME = "[another regime](#the-same-questions-in-another-regime)"
ONE_REGIME = (
    "One regime, with Adam and short loops. The result for frozen slots reverses in another."
)
AT_CEILING = "Every arm learns the grammar, and Elman's claim is about a net that fails unstaged."
UNTUNED = "The learning rate and the initial weights are not tuned, and tuning lowers the error."

# fmt: off
CLAIMS = {
    "Shaping and slots": [
        Finding("Shaping without allocation is slower than no shaping", KRUEGER, "shaping",
                TIME + "unshaped", shaped(above(1), "shaped, 4 fixed", UNSHAPED), VARIANT,
                ONE_REGIME),
        Finding("With a new slot for each sub-task, and the old ones frozen, it is much faster",
                KRUEGER, "shaping",
                TIME + "unshaped", shaped(below(1), "shaped, manual", UNSHAPED), VARIANT,
                f"With Adam and short loops. The sign reverses in {OTHER_REGIME}."),
        Finding("With a slot allocated at a fall in success, it is a little faster",
                KRUEGER, "shaping",
                TIME + "unshaped", shaped(below(1), "shaped, error", UNSHAPED), VARIANT,
                ONE_REGIME),
        Finding("Shaped nets learn a reversal sooner", KRUEGER, "reversal reversal-common",
                "Time to relearn, over unshaped", each(below(1), **{
                    label: versus(f"{run}: shaped", f"{run}: unshaped", "relearning/reversal")
                    for label, run in RATES.items()
                }), "the learning rates"),
        Finding("Showing the reversed rule in shaping contaminates that test", CRITICISM,
                "reversal reversal-common", "Time to relearn, over clean shaping",
                each(below(1), **{
                    label: versus(f"{run}: contaminated", f"{run}: shaped", "relearning/reversal")
                    for label, run in RATES.items()
                }), "the learning rates"),
        Finding("The digit stages matter", CRITICISM, "shaping", "Time without them, over with",
                shaped(above(1), "no digits, error", "shaped, error"), VARIANT),
        Finding("A net that grows at will memorises", CRITICISM, "memorisation",
                "Points on withheld steps, less a fixed net's, from 64 strings", each(below(0), **{
                    kind: versus(f"{kind}, strings=64", "fixed, strings=64", WITHHELD)
                    for kind in ("slots", "cascade")
                }), "how it grows"),
        Finding("Most of learning two-item serial recall is a plateau", CRITICISM, "serial-recall",
                "The plateau's share", only(cell(plateaus, "free", "share", percent), above(0.5)),
                regime="The share depends on the regime, and in some it is over half."),
        Finding("That plateau is spent assigning slots to positions", CRITICISM, "serial-recall",
                "Its length with slots assigned, over without",
                only(versus("assigned", "free", "plateau"), below(1))),
    ],
    "12AX and AX-CPT": [
        Finding("Two clean epochs in a row mark a net that has learnt 12AX",
                "The criterion of O'Reilly & Frank 2006", "12ax",
                "Share that then pass a fresh probe", each(above(0.5), **{
                    kind: passed_at_criterion(kind) for kind in CELLS
                }), "the model"),
        Finding("An LSTM needs 1,566 outer loops", "archibrain", "fastest-12ax", "Outer loops",
                only(mean("lstm, online", "loops"), about(1566)),
                regime="The two set-ups differ, so the agreement may be chance."),
        Finding("People err more on AY than on BX; so would a net that models them",
                "Gonthier et al. 2016, for people", "anticipation",
                "Points of AY errors less BX errors, while learning", each(above(0), **{
                    kind: gap(kind, "ay-errors", "bx-errors") for kind in ("ax-cpt", "12ax")
                }), "the task", "The source's claim is about people. Only we extend it to nets."),
    ],
    "Forgetting": [
        Finding("Taught AND, OR, NOT and XOR in turn, a net ends with the last truth table for all",
                STREAM, "forgetting", "Answers that are the last operator's", each(above(0.9), **{
                    kind: mean(kind, "last-task-agreement") for kind in ("xor-last", "not-last")
                }), "the order"),
        Finding("That is so whatever the topology", STREAM, "forgetting-topologies",
                "The same, at a rate of 0.05", each(above(0.9), **{
                    net.removeprefix("layers, hidden="): mean(
                        f"{net}, order=blocked, learning_rate=0.05", "last-task-agreement")
                    for net in NETS
                }), "the layers"),
    ],
    "Cascade-correlation": [
        Finding("It solves the two spirals every time, with 15.2 units in 1,700 epochs",
                FAHLMAN, "spirals", "", {
                    key: (mean("cascade", key), about(figure))
                    for key, figure in {"solved": 1, "units": 15.2, "epochs": 1700}.items()
                }, "the quantity"),
        Finding("Parity of 2 to 8 bits takes 1, 1, 2, 2–3, 3, 4–5 and 4–5 units",
                FAHLMAN, "parity", "Units", {
                    f"{bits} bits": (mean(f"all cases, bits={bits}", "units"), about(*figure))
                    for bits, figure in PARITY.items()
                }, "the bits"),
        Finding("From half of 10-bit parity, it errs on 1.8% to 6.2% of the rest",
                FAHLMAN, "parity", "Test errors",
                only(mean("half of 10 bits", "test-errors"), about(0.018, 0.062))),
        Finding("Its recurrent form learns the embedded Reber grammar in half its runs",
                "Fahlman 1991, as quoted by Hochreiter & Schmidhuber 1997", "reber", "Solved",
                only(mean("embedded", "solved"), about(0.5)),
                regime="Our state is not reset between strings. With resets, some runs learn."),
        Finding("That form cannot represent some automata", "Giles et al. 1995", "reber",
                "Points on long runs of a counter modulo 3, less a GRU's",
                only(versus("mod 3", "mod 3, gru", "test-accuracy"), below(0))),
    ],
    "Starting small": [
        Finding("Staged input, or staged memory, helps a net to learn a grammar",
                "Elman 1993", "starting-small", "Divergence, less unstaged", each(below(0), **{
                    kind: versus(f"staged {kind}, informative=0.0", "unstaged, informative=0.0",
                                 "divergence")
                    for kind in ("input", "memory")
                }), "what is staged", AT_CEILING),
        Finding("Staged input is useless or harmful where clauses are informative",
                "Rohde & Plaut 1999", "starting-small", "Divergence, less unstaged",
                each(not_below(0), **{
                    label: versus(f"staged input, informative={share}",
                                  f"unstaged, informative={share}", "divergence")
                    for label, share in {"half are": 0.5, "all are": 1.0}.items()
                }), "how many are", AT_CEILING),
        Finding("It helps where no clause is informative", "Rohde & Plaut 1999", "starting-small",
                "Divergence, less unstaged", only(versus(
                    "staged input, informative=0.0", "unstaged, informative=0.0", "divergence"
                ), below(0)), regime=AT_CEILING),
    ],
    "Transfer": [
        Finding("Related tasks, learnt alongside, improve the first", CARUANA, "multitask",
                "Points of test accuracy with 4 heads, less 1, from 128 cases", each(above(0), **{
                    label: versus(f"4 heads{split}, train=128", f"1 head{split}, train=128",
                                  "test-accuracy")
                    for label, split in SPLITS.items()
                }), "the split"),
        Finding("Heads share hidden units as their functions share variables", CARUANA, "peaks",
                "Correlation of the most related pairs, less the least, with no interval",
                only(mean("120 functions", "sharing"), above(0))),
        Finding("A feature that is useless as an input helps as an output", CARUANA,
                "inputs-as-outputs", "Test RMSE, less plain",
                only(versus("as an output", "plain", "test-rmse"), below(0)),
                regime=f"{UNTUNED} With another main task, an extra output can help."),
        Finding("A copy of the task is related, and may not help", CARUANA, "relatedness",
                "Test RMSE, less alone", each(not_below(0), **{
                    f"{n} hidden": versus(f"copy, hidden={n}", f"alone, hidden={n}", "test-rmse")
                    for n in (1, 2, 16)
                }), "the net's size",
                "A copy doubles the gradient, so this is an effect of the learning rate."),
        Finding("Noise is unrelated, and may help", CARUANA, "relatedness",
                "Test RMSE, less alone", each(below(0), **{
                    f"{n} hidden": versus(f"noise, hidden={n}", f"alone, hidden={n}", "test-rmse")
                    for n in (1, 2, 16)
                }), "the net's size"),
        Finding("Backpropagation errs on 5.3% of neither, 5.7% of EI and 10.8% of IE junctions",
                "Towell, Noordewier & Shavlik", "splice", "Errors", {
                    kind: (mean("backpropagation", f"errors/{kind}"), about(figure))
                    for kind, figure in {"N": 0.053, "EI": 0.057, "IE": 0.108}.items()
                }, "the class", UNTUNED),
    ],
}

OUR_OWN = [
    Finding("Which recipe leaves 12AX unrefuted on loops of any length?", "", "robust-12ax",
            "Not refuted", each(**{
                kind: mean(kind, "not-refuted")
                for kind in ("stopped when solved", "longer", "input noise", "state noise",
                             "state noise, bounded")
            })),
    Finding("Does a gated memory learn 12AX sooner than other cells of its size?", "", "12ax",
            TIME + "the gated memory",
            each(**{kind: versus(kind, "gated-memory") for kind in CELLS[1:]})),
    Finding("Which gates matter?", "", "gates", TIME + "all three, with up to 8 pairs", each(**{
        kind: versus(f"{kind}, max_pairs=8", "all gates, max_pairs=8")
        for kind in ("no update", "no forget", "no output")
    })),
    Finding("Is it freezing that slows manual allocation?", "", "shaping",
            "Time with old slots untouched, over unshaped",
            shaped(None, "shaped, manual, unfrozen", UNSHAPED),
            regime=f"Manual allocation is not slow in {OTHER_REGIME}."),
    Finding("Does the timing of growth matter?", "", "shaping",
            "Time when growing on error, over at a donor's times",
            shaped(None, "shaped, error", "shaped, yoked")),
    Finding("Does shaping cost a growing net less than a fixed one?", "", "shaping",
            "Shaping × allocation on plateaus",
            shaped(None, "shaped, plateau", "unshaped, plateau", "shaped, 4 fixed", UNSHAPED)),
    Finding("How few outer loops can 12AX take, with replay?", "", "fastest-12ax", "Outer loops",
            each(**{kind: mean(kind, "loops") for kind in ("gru", "lstm", "gated-memory")})),
    Finding("Is growth on error like cascade-correlation?", "", "capacity", "Solved 12AX",
            each(**{kind: mean(f"12ax, {kind}", "solved") for kind in ("slots", "cascade")}),
            regime="These slots grow on plateaus, so this is no test of growth on error."),
    Finding("Do growing nets grow with their training set?", "", "memorisation",
            "Units for each doubling", each(**{
                kind: cell(size_by_strings, kind, "slope", decimal) for kind in ("slots", "cascade")
            })),
    Finding("What prevents forgetting, with one shared output?", "", "remedies", "Final accuracy",
            each(**{
                kind: mean(kind, "final-accuracy")
                for kind in ("plain", "interleaved", "rehearsal", "pseudo-rehearsal", "ewc", "si",
                             "lwf", "gated", "slots, error")
            }), regime=f"With one input for the operator. EWC and SI do help in {OTHER_REGIME}."),
    Finding("Does a net that has forgotten still learn sooner?", "", "savings",
            "Time to learn XOR after three operators, over alone",
            only(versus("xor after three", "xor alone", "last-task"))),
    Finding("Do fixed nets solve the two spirals?", "", "spirals", "Solved in 10,000 epochs",
            each(**{kind: mean(kind, "solved") for kind in ("mlp 16", "mlp 5-5-5", "mlp 10-10")})),
    *(
        Finding(f"Which optimiser generalises, on {task}?", "", study,
                "Test accuracy, at the middle of three settings", each(**{
                    kind: mean(f"{kind}, {setting}", "test-accuracy")
                    for kind, setting in MIDDLING.items()
                }))
        for task, study in (("a Boolean task", "optimisers"), ("Spambase", "optimisers-spambase"))
    ),
]

QUESTIONS = {
    "Questions of our own": OUR_OWN,
    "The same questions in another regime": [
        Finding("Does shaping with frozen slots pay under SGD, from weights of 0.1, with 7 fillers "
                "and loops of up to 12 pairs?", "", "shaping-with-sgd",
                "Its time to solve, over that of an unshaped net", each(**{
                    "with SGD": versus("shaped, frozen", "unshaped"),
                    "with Adam, not tuned": versus("shaped, frozen", "unshaped, adam"),
                }), regime="A pilot chose these settings for the benefit that they show."),
        Finding("What prevents forgetting, with a one-hot cue, 32 hidden units and a rate of 0.05?",
                "", "remedies-with-a-cue", "Final accuracy", each(**{
                    kind: mean(kind, "final-accuracy") for kind in ("plain", "ewc", "si", "gated")
                }), regime="The gated memory keeps its 4 slots of 2 cells."),
    ],
}
# fmt: on
