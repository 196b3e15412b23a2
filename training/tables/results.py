"""The columns of `results`, which has one row for each learner."""

from dataclasses import replace
from functools import partial

from slotlab.training.tables.schema import TableSpec, count, label, number, share, time

MOMENTS = ("criterion", "solved", "end")  # at which a learner takes the test suites

# Columns that only some studies have. All are float64.
_number, _share = partial(number, always=False), partial(share, always=False)
_time = partial(time, dtype="float64", always=False)
_loss = partial(_number, better="lower")
_error = partial(_loss, if_diverged="overflows", on_board=True)
_accuracy = partial(_share, on_board=True)
_transfer = partial(_number, unit="fraction", better="higher", on_board=True)
_TARGET = "the target's"

# In a study with stages or a logic stream.
STAGE_SCORES = (
    _accuracy("final_accuracy", "Mean score over all tasks at the end", title="final accuracy"),
    _transfer(
        "backward_transfer",
        "An earlier task's final score, less its score when it was last taught",
        title="backward transfer",
    ),
    _transfer(
        "forward_transfer",
        "A later task's score just before it was first taught, less that at birth",
        title="forward transfer",
    ),
    _transfer(
        "forgetting",
        "An earlier task's best score, less its final score",
        better="lower",
        title="forgetting",
    ),
    _transfer("savings", "Time to learn that is saved when a task comes back", title="savings"),
    _accuracy(
        "last_task_agreement",
        "Final answers that follow the last task's rule",
        title="last-task agreement",
    ),
)

_SUITES_AT_END = (
    _accuracy("suite/{suite}", "Accuracy on a suite, or on its withheld steps"),
    _accuracy("suite/{suite}/seen", "Accuracy on the matched steps that training showed"),
    _accuracy(
        "suite/{suite}/memorised",
        "1 if it passed the seen steps and failed the withheld ones",
        better="lower",
        if_diverged="void",
    ),
    _number(
        "suite/{suite}/horizon",
        "The longest loop up to which it passed",
        better="higher",
        if_diverged="counts",
        on_board=True,
    ),
)
_SUITES_EARLIER = tuple(
    replace(
        column,
        name=f"{column.name}/{moment}",
        meaning=f"`{column.name}` at the moment `{moment}`; null if it never got there",
        if_diverged="optional",
    )
    for column in _SUITES_AT_END
    for moment in MOMENTS[:-1]
)

RESULTS = TableSpec(
    "results",
    "condition and seed",
    (
        label("status", "`solved`, `unsolved` or `diverged`. Nothing solves a task of rows"),
        count("epochs", "How long the learner trained", "epochs", title="epochs"),
        count("steps", "How long the learner trained", "steps"),
        count("multiply_adds", "The cost of its training in arithmetic", better="lower"),
        time(
            "epochs_to_criterion",
            "When it first met the criterion",
            title="epochs to the criterion",
        ),
        time(
            "epochs_to_solved",
            "When it first passed a probe; null if it diverged later",
            title="epochs to solve",
        ),
        time("epochs_to_final_stage", "When it began the task itself, or its last block"),
        label("stage", "The stage in which it ended; `final` is the task itself"),
        count("units", "Its slots or hidden units at the end", title="hidden units"),
        count("units_used", "Its slots whose role is not `unused`, if analysed", nullable=True),
        count("weights", "Its trainable weights at the end, with those of frozen columns"),
        label("hit_cap", "Whether it needed more than `max_slots` or `max_units`", "bool"),
        label("told", "What its growth rule, its remedy and its heads could know"),
        count("stored_cases", "The size of its rehearsal buffer"),
        label("engine", "`lanes` or `torch`"),
        label("device", "`cpu` or `cuda`"),
        label("node", "`local`, or on a cluster the host's name and the start of Ray's id for it"),
        count("probes", "How many probes it took"),
        number("test_loss", "On the final test", better="lower"),
        share("test_accuracy", "On the final test", title="test accuracy"),
        share(
            "majority_accuracy",
            "The score of the task's commonest response on that test",
            better=None,
            title="majority baseline",
        ),
        _time("steps_to_criterion", "To the end of its first `criterion_streak`", "steps"),
        _time(
            "loops_to_criterion",
            "To the end of that streak",
            "loops",
            title="loops to the criterion",
        ),
        _number("loops", "All its outer loops, under `criterion_streak`", "loops"),
        _loss("train_loss", "On the training rows", on_board=True),
        _accuracy("train_accuracy", "On the training rows", title="training accuracy"),
        _error("train_rmse", "On the training rows", _TARGET, title="training RMSE"),
        _loss("validation_loss", "On the validation rows"),
        _share("validation_accuracy", "On the validation rows"),
        _loss("validation_rmse", "On the validation rows", _TARGET),
        _error("test_rmse", "On the test rows", _TARGET, title="test RMSE"),
        _number(
            "baseline_rmse", "Test RMSE of the training mean", _TARGET, title="RMSE of the mean"
        ),
        _number("best_epoch", "The epoch of the weights that were kept", "epochs"),
        _error("divergence", "From the true next-word probabilities", "nats", title="divergence"),
        _share("ay_errors", "Errors on AY trials of the final test", better="lower"),
        _share("bx_errors", "Errors on BX trials of the final test", better="lower"),
        _number("proactive_index", "(AY − BX) / (AY + BX)", title="proactive index"),
        _number("d_prime_context", "z(AX hits) − z(BX false alarms)", title="d′-context"),
        *STAGE_SCORES,
        *_SUITES_AT_END,
        *_SUITES_EARLIER,
        _time("relearning/{test}", "When it solved the changed task", on_board=True),
        _transfer("relearning/{test}/savings", "One less its time over a fresh net's"),
    ),
)
