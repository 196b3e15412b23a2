import dataclasses
import tomllib

import pytest

from slotlab import StudyError
from slotlab.studies.config.document import shipped
from slotlab.studies.config.overrides import parse_assignment
from slotlab.studies.config.reading import read_study


def by_name(study):
    return {condition.name: condition for condition in study.conditions}


def test_the_shipped_study_compares_nets_of_about_one_size():
    study = read_study("12ax")
    assert list(by_name(study)) == ["gated-memory", "lstm", "gru", "srn"]
    assert study.seeds == range(256)
    for condition in study.conditions:
        assert (condition.model["kind"], condition.training["max_epochs"]) == (condition.name, 2000)
        assert condition.trainer().learner.weights == pytest.approx(358, rel=0.05)


@pytest.mark.parametrize("name", shipped())
def test_a_resolved_study_resolves_to_itself(name, write, data_for):
    study = read_study(name, data_for(name))
    again = read_study(write("again.toml", study.files()["study.toml"].decode()))
    for field in dataclasses.fields(study):
        assert field.name == "search" or getattr(again, field.name) == getattr(study, field.name)
    assert again.files() == study.files()


def test_the_grid_crosses_the_conditions(study_file):
    study = read_study(
        study_file(
            'contrasts = [{condition = "fast", against = "usual"}]',
            """
            cells = 3
            [grid]
            "model.slots" = [2, 8]
            task.transparent = [true]
            [conditions.usual]
            [conditions.fast]
            training.learning_rate = 0.03
            """,
        )
    )
    found = {
        name: (c.model["slots"], c.model["cells"], c.training["learning_rate"])
        for name, c in by_name(study).items()
    }
    assert found == {
        "usual, slots=2, transparent=true": (2, 3, 0.01),
        "usual, slots=8, transparent=true": (8, 3, 0.01),
        "fast, slots=2, transparent=true": (2, 3, 0.03),
        "fast, slots=8, transparent=true": (8, 3, 0.03),
    }
    names = list(found)
    pairs = [(contrast.condition, contrast.against) for contrast in study.contrasts]
    assert pairs == [(names[2], names[0]), (names[3], names[1])]


def test_a_change_of_kind_replaces_the_table(study_file):
    path = study_file(
        after="""
        slots = 7
        [conditions.same]
        model.kind = "gated-memory"
        [conditions.other]
        model.hidden = 3
        model.kind = "gru"
        """
    )
    same, other = read_study(path).conditions
    assert (same.model["slots"], other.model) == (
        7,
        {"kind": "gru", "hidden": 3, "heads": "shared"},
    )


def test_set_edits_the_file_and_pins_the_grid(study_file):
    path = study_file(after='[grid]\n"model.slots" = [2, 8]')
    texts = ["model.slots=5", "task.variant=quarter", 'grid."training.window"=[3, 4]', "seeds = 9"]
    study = read_study(path, dict(map(parse_assignment, texts)))
    assert list(by_name(study)) == ["window=3", "window=4"]
    assert {(c.model["slots"], c.task["variant"]) for c in study.conditions} == {(5, "quarter")}
    assert len(study.seeds) == 9


def test_an_optimizers_settings_go_only_to_it(study_file):
    path = study_file(
        after='[training]\nmomentum = 0.5\n[grid]\ntraining.optimizer = ["sgd", "adam"]'
    )
    assert [c.training.get("momentum") for c in read_study(path).conditions] == [0.5, None]


def test_a_file_saved_on_windows_with_capitals_is_the_same_study(study_file):
    path = study_file()
    clean = read_study(path)
    text = path.read_text().replace("12ax", "12AX").replace("gated", "Gated").replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    assert read_study(path) == clean


def test_defaults_are_written_out(study_file):
    tables = tomllib.loads(read_study(study_file()).files()["study.toml"].decode())
    assert (tables["training"]["epoch_steps"], tables["training"]["beta2"]) == (150, 0.999)
    assert (tables["model"]["init_std"], tables["task"]["max_pairs"]) == (0.3, 4)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("seed = 3", "", "unknown key 'seed'. The nearest is 'seeds'"),
        ("", "slot = 3", "unknown key 'model.slot'. The nearest is 'model.slots'"),
        ("", "[trainning]", "'trainning'. The nearest is 'training'"),
        ("", "[training]\nlearnig_rate = 1", "The nearest is 'training.learning_rate'"),
        (
            "",
            "[training]\noptimizer = 'adamw'",
            "training.optimizer 'adamw'. The nearest is 'adam'",
        ),
        ("", "[training]\nmomentum = 0.9", "training.momentum belongs to sgd"),
        ("", "[training]\nlearning_rate = nan", "training.learning_rate is NaN.*finite"),
        ("", "[training]\nlearning_rate = '0.1'", "training.learning_rate.*valid number"),
        ("", "[training]\nwindow = 0", "training.window is 0.*greater than or equal to 1"),
        ("", "[training]\nwindow = 2020-01-01", "training.window.*date"),
        ("", "slots = 2.5", "model.slots is 2.5.*integer"),
        ("", "slots = true", "model.slots is true.*integer"),
        ("", "slots = 200\ncells = 60", "slots × cells is 12,000"),
        ("seeds = 0", "", "seeds is 0"),
        ("seeds = 2_000_000", "", "limit is 1,000,000"),
        ("training = 3", "", "training is 3"),
        ("seeds = ", "", r"not valid TOML.*line 1"),
        ("", "[conditions.a]\nmodel.kind = 'lsmt'", "condition 'a'.*'lsmt'. The nearest is 'lstm'"),
        ("", "[conditions.a]\ntask.kind = '21ax'", "task '21ax'. The nearest is '12ax'"),
        ("", "[conditions.a]\ntask.variant = 'half'", "task.variant.*'follows-digit' or 'quarter'"),
        ("", "[conditions.a]\ntask.min_pairs = 5", "min_pairs .5. is more than max_pairs"),
        ("", "[conditions.a]\nmodle.slots = 1", "The nearest is 'conditions.a.model'"),
        ("", "[conditions]\na = 1", "conditions.a should be a table"),
        ("", "[conditions.' ']", "needs a name"),
        ("", "[grid]\nmodel.slots = 3", "grid.model.slots should be a list"),
        ("", "[grid]\nmodel.slots = [3, 3]", "two conditions are named 'slots=3'"),
        (
            "",
            f"[grid]\nmodel.slots = {[*range(40)]}\nmodel.cells = {[*range(40)]}",
            "1,600 conditions",
        ),
        ("", "[grid]\nmodel.slots = [3]\n[conditions.a]\nmodel.slots = 2", "both the grid and"),
        (
            "contrasts = [{condition = 'a', against = 'bb'}]",
            "[conditions.a]\n[conditions.b]",
            "nearest is 'b'",
        ),
        ("contrasts = [{condition = 'a'}]", "", "contrasts.against is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_names_its_cause(study_file, before, after, message):
    with pytest.raises(StudyError, match=message):
        read_study(study_file(before, after))


@pytest.mark.parametrize(
    ("study", "changes", "message"),
    [
        ("12xa", {}, "unknown study '12xa'. The nearest is '12ax'"),
        ("absent.toml", {}, "no study file absent.toml"),
        (".", {}, "is a folder"),
        ("12ax", {"model.kind": "gru"}, "every condition overrides it"),
        ("12ax", {"seeds.x": 1}, "seeds is not a table"),
        ("12ax", {"a b": 1}, "is not a key"),
        ("12ax", {"window": 1}, "unknown key 'window'.*'training.window'"),
        ("12ax", {"conditions.lsmt.model.hidden": 3}, "'lsmt'. The nearest is 'lstm'"),
    ],
)
def test_bad_arguments_name_their_cause(write, study, changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(study, changes)
