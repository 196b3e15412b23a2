"""The tables that training writes, each declared once. Importing this does not import torch.

Parquet schemas, contrasts, search scores, TensorBoard, reports and the glossary all read these.
"""

from slotlab.training.tables.results import RESULTS as RESULTS
from slotlab.training.tables.schema import (
    Column,
    TableSpec,
    count,
    label,
    number,
    share,
    table,
    time,
)

_EPOCH = count("epoch", "The epoch after which the row was written", "epochs")
_UNITS = count("units", "Its slots or hidden units")
_SLOT = count("slot", "From 1, in order of birth")
_POSITION = count("position", "The stage's place in this learner's order, from 1")

CURVES = table(
    "curves",
    "condition, seed and logged epoch",
    _EPOCH,
    Column("loss", "float32", "Mean since the last row", better="lower"),
    Column("accuracy", "float32", "Mean since the last row", kind="share", better="higher"),
    _UNITS,
    count("stages_passed", "The stages that it has finished"),
)
EVENTS = table(
    "events",
    "event",
    _EPOCH,
    label("event", "What happened"),
    label("stage", "The learner's stage just after it"),
    label("trigger", "For growth, the rule's name or `cascade`"),
    _UNITS,
)
ERRORS = table(
    "errors",
    "condition, seed and trial type",
    label("trial_type", "As the task names it"),
    count("trials", "Of that type, in the final test"),
    count("errors", "The learner's errors on them", better="lower"),
    count("majority_errors", "The errors that the commonest response would make"),
)
SLOTS = table(
    "slots",
    "slot",
    _SLOT,
    count("born_at", "When it was allocated", "epochs"),
    label("role", "The task variable that it holds, or `other`, `relay` or `unused`"),
    number("retention", "How long it keeps a change to its state", "steps"),
    number("lesion_cost", "The rise in errors when nothing can read it", "fraction"),
    number("memory_cost", "The rise in errors when it only loses its memory", "fraction"),
    share("readable/{variable}", "From 0, for chance, to 1", always=False),
    share("explained/{variable}", "Its variance that the variable explains", always=False),
)
GATES = table(
    "gates",
    "slot, gate and symbol",
    _SLOT,
    label("gate", "As the model names it"),
    label("symbol", "The input"),
    share("openness", "The gate's mean value at that symbol", better=None),
)
COURSE = table(
    "course",
    "evaluation during learning, and measure",
    _EPOCH,
    label("measure", "A tracked measure, or `task/NAME` for a task's score"),
    number("value", "Of that measure, with frozen weights"),
)
SCORES = table(
    "scores",
    "position and task",
    _POSITION,
    label("stage", "The stage after which it was scored. At birth, empty, with position 0"),
    label("task", "The task that was scored"),
    share("score", "The accuracy of frozen weights"),
)
VISITS = table(
    "visits",
    "stage, unless the tasks are interleaved",
    _POSITION,
    label("stage", "Its name"),
    label("task", "The task that it teaches"),
    count("epochs", "Spent in it", "epochs"),
    count("errors", "Made in it", better="lower"),
    time("epochs_to_learn", "Spent in it before the criterion's clean epochs began"),
)
ANSWERS = table(
    "answers",
    "case of a truth table, at the end",
    label("task", "The operator"),
    label("case", "The operands"),
    count("target", "The right response"),
    share("accuracy", "The learner's, on this case"),
)
_SUITE_MARKS = (
    label("suite", "Its name"),
    label("part", "`task`, `length`, `noise`, `seen` or `withheld`"),
    number("level", "Of length or noise"),
    count("trials", "The steps that count"),
    count("errors", "On those steps", better="lower"),
    share("accuracy", "On those steps"),
)
SUITES = table(
    "suites",
    "moment and stream of a test suite",
    _EPOCH,
    label("moment", "`criterion`, `solved` or `end`"),
    *_SUITE_MARKS,
)
HEADS = table(
    "heads",
    "head, if there are several",
    label("head", "Its name"),
    label("measure", "`accuracy` or `rmse`"),
    count("epoch", "Its best", "epochs"),
    number("test_score", "That measure on the test rows, at that epoch"),
)
AUDIT = table(
    "audit",
    "stage or rehearsal buffer, if something was withheld",
    label("source", "The stage or the buffer"),
    count("steps", "That were read", "steps"),
    count("sightings", "Of something withheld", better="lower"),
)
_ENDING = ("status", "epochs", "epochs_to_criterion", "epochs_to_solved", "units")
RELEARNING = table(
    "relearning",
    "relearning test and start",
    label("test", "Its name"),
    label("start", "`trained` or `fresh`"),
    *map(RESULTS.column, _ENDING),
)
VERDICTS = table(
    "verdicts",
    "learner and domain",
    label("domain", "`trained` or `unbounded`"),
    label("verdict", "`refuted` or `not-refuted`"),
    count("exhaustive_to", "Every legal string up to this length was tried", "symbols"),
    label("witness", "The failing string, whose last answer is wrong; null if there is none"),
    label("expected", "The right answer"),
    label("got", "The learner's answer. `?` is a tie or a NaN"),
    label("method", "What found it: `exhaustive`, `beam` or `pumping`"),
    count("length", "Of the witness", "symbols", kind="censored time", better="higher"),
    count("searched_to", "The length that the beam was set to reach", "symbols"),
    count("pumped_to", "The length that the pumping was set to reach", "symbols"),
    source="verifier",
)
TRACES = table(
    "traces",
    "step and unit of each condition's median learner",
    count("step", "From 1"),
    label("symbol", "The input"),
    label("expected", "The right response"),
    label("response", "The learner's"),
    label("activation", "Its name"),
    count("unit", "From 1"),
    number("value", "Of that unit"),
    source="examples",
)
SURFACES = table(
    "surfaces",
    "training case or strip of a median learner's decision surface",
    label("kind", "`case`, or `strip`: a stretch of one of 80 lines where the net answers 1"),
    count("units", "The net's size. A cascade has strips for up to 8 of its sizes"),
    number("y", "The second input"),
    number("x", "The first input"),
    number("x2", "Where a strip ends"),
    count("response", "A case's right response"),
    source="examples",
)
SLICES = table(
    "slices",
    "point on the line through a median learner's first and final weights",
    number("place", "0 at birth, 1 at the end"),
    *map(RESULTS.column, ["train_loss", "test_loss"]),
    source="examples",
)
SHARING = table(
    "sharing",
    "pair of heads, if there are three or more",
    label("head", "One of the pair"),
    label("other", "The other"),
    number("correlation", "Rank correlation of their sensitivities to the hidden units"),
    count("nets", "Over which that is a mean"),
    number("shared", "The variables that they share, if the task knows"),
    source="examples",
    has_seed=False,
)
REFERENCES = table(
    "references",
    "reference learner and stream of a test suite",
    *_SUITE_MARKS,
    label("reference", "A lookup table, an n-gram or the majority response"),
    source="study",
)
SEARCH = table(
    "search",
    "trial, each time that it was judged",
    count("trial", "Its number"),
    count("epochs", "At which it was judged", "epochs"),
    count("steps", "That it trained since the last time", "steps"),
    count("first_seed", "Of its learners"),
    number("score", "The mean over its learners"),
    number("score_low", "The low end of its [95% interval](reports.md#statistics)"),
    number("score_high", "The high end"),
    number("loss", "The mean over its learners", better="lower"),
    label("status", "`going`, `stopped`, `complete` or `failed`"),
    label("cause", "Of a failure"),
    number("donor", "The trial that it took over from, under PBT"),
    label("winner", "Whether it won", "bool"),
    label("changes", "Its settings as JSON. Each also has a column"),
    source="study",
    has_seed=False,
)

# Every table above, in that order.
TABLES = {spec.name: spec for spec in list(globals().values()) if isinstance(spec, TableSpec)}
