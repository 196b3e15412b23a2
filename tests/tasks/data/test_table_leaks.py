"""Identifiers and copies of a target stay out of the inputs, and honest columns stay in."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

from slotlab.studies.config.tables.table_files import frame_as_file
from slotlab.tasks.data.reading.table import table
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.data.splits import Use

ROWS = 120
DRAW = np.random.default_rng(0)
NOISE, AMOUNT = DRAW.normal(size=(2, ROWS))
COUNT = np.arange(ROWS)
CLASSES = np.repeat(["ant", "bee", "cat", "dog"], ROWS // 4)
CODES = COUNT // (ROWS // 4)
GAPPED = np.cumsum(DRAW.integers(1, 900, ROWS))


def read(columns, y=CLASSES, **settings):
    with frame_as_file(pd.DataFrame({**columns, "noise": NOISE, "y": y})) as path:
        return table(path, "y", **settings)


def with_holes(values):
    return pd.Series(values).where(COUNT % 7 > 0)


IDENTIFIERS = {
    "": COUNT % 50,
    "Unnamed: 0": COUNT,
    "X": COUNT + 1,
    "index": DRAW.permutation(ROWS),
    "ID": GAPPED,
    "PatientID": COUNT // 10,
    "patient no.": DRAW.permutation(GAPPED),
    "subject": [f"S{k // 10:02}" for k in COUNT],
    "order_id": [f"{k}-{k % 7}-88" for k in GAPPED],
    "invoice number": with_holes(GAPPED),
    "ref": [f"{k * 2654435761 % 2**32:08x}" for k in COUNT + 1],
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_an_identifier_is_left_out_and_named(name):
    data = read({name: IDENTIFIERS[name]})
    assert data.inputs == ("noise",)
    assert any(line.startswith("left out") and (name or "column 0") in line for line in data.about)


def test_a_parquet_index_is_no_column(tmp_path):
    frame = pd.DataFrame({"noise": NOISE, "y": CLASSES}, pd.Index(AMOUNT, name="mass"))
    frame.to_parquet(tmp_path / "t.parquet")
    data = table(str(tmp_path / "t.parquet"), -1)
    assert (data.inputs, data.heads[0].name) == (("noise",), "y")


@pytest.mark.parametrize(
    ("columns", "y"),
    [
        ({"lfd": COUNT + 1}, CLASSES),
        ({"lfd": GAPPED}, CLASSES),
        ({"lfd": COUNT + 1}, np.tile(np.repeat([0, 1], 20), 3)),
        ({"lfd": COUNT + 1}, CODES + AMOUNT / 4),
        ({"code": 7 - 2 * CODES}, CLASSES),
        ({"label": with_holes(CLASSES)}, CODES),
        ({"flag": np.where(CODES > 1, "x", None)}, CODES > 1),
        ({"is_bee": CODES == 1}, CLASSES),
        ({f"d{k}": (k == CODES) * 1 for k in range(3)}, CLASSES),
        ({"fahrenheit": (32 + 1.8 * AMOUNT).round(1)}, AMOUNT),
        ({"inverse": with_holes(np.exp(-AMOUNT))}, AMOUNT),
        ({"place": AMOUNT.argsort().argsort()}, AMOUNT),
        ({"band": np.array(["low", "mid", "high"])[np.digitize(AMOUNT, [-0.5, 0.5])]}, AMOUNT),
        ({"x3": AMOUNT * 100}, AMOUNT),
        ({"temperature": with_holes(AMOUNT * 3).fillna(0)}, AMOUNT),
    ],
    ids=range(15),
)
def test_what_gives_the_target_away_is_refused_until_the_study_decides(columns, y):
    with pytest.raises(ValueError, match=r"task\.exclude") as refusal:
        read(columns, y)
    assert all(f"'{name}'" in str(refusal.value) for name in columns)
    assert read(columns, y, exclude=list(columns)).inputs == ("noise",)
    insisted = read(columns, y, inputs=[*columns, "noise"])
    assert len(insisted.inputs) > 1
    assert any(line.startswith("an input, though") for line in insisted.about)


def test_copies_among_extra_targets():
    with pytest.raises(ValueError, match="'cents' is a copy of the target 'cost'"):
        read({"cost": AMOUNT, "cents": 100 * AMOUNT}, extra_targets=["cost"])
    data = read({"code": CODES}, extra_targets=["code"])
    assert RowTask.of(data, Use()).outputs == 8
    with pytest.raises(ValueError, match="'code' is a copy of the main one"):
        RowTask.of(data, Use(extras="inputs"))


@pytest.mark.parametrize(
    ("columns", "y"),
    [
        ({"x": COUNT}, CLASSES),
        ({"x": np.linspace(-1, 1, ROWS)}, np.linspace(-1, 1, ROWS) ** 3),
        ({"year": 1900 + COUNT}, np.exp(COUNT / 50)),
        ({"dose": COUNT}, COUNT > 70),
        ({"rooms": DRAW.permutation(ROWS)}, CLASSES),
        ({"score": AMOUNT}, AMOUNT > 0),
        ({"score": AMOUNT}, AMOUNT + DRAW.normal(0, 0.01, ROWS)),
        ({"arm": CLASSES}, 10 * CODES + AMOUNT),
        ({"feathers": CODES == 1}, CLASSES),
        ({"acid": GAPPED[::-1] % 997, "body mass index": 25 + AMOUNT}, CLASSES),
        ({"treatment_id": COUNT % 3, "number of visits": COUNT % 30}, CLASSES),
    ],
    ids=range(11),
)
def test_honest_columns_are_inputs(columns, y):
    assert {name.partition("=")[0] for name in read(columns, y).inputs} == {*columns, "noise"}


def test_the_only_input_is_kept_and_a_named_identifier_too():
    assert read({"mass": AMOUNT}, 2 * AMOUNT + 1, exclude=["noise"]).inputs == ("mass",)
    assert read({"id": COUNT % 50}, inputs=["id", "noise"]).inputs == ("id", "noise")


def test_replicates_are_split_by_row_but_duplicates_stay_together():
    design = {"id": COUNT, "arm": CLASSES}
    noisy, exact = (read(design, y, exclude=["noise"]) for y in (CODES + AMOUNT, CODES % 2))
    assert (len(set(noisy.groups)), len(set(exact.groups))) == (ROWS, 4)


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_no_column_of_a_public_dataset_is_lost(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    with frame_as_file((x, y)) as path:
        assert table(path).inputs == tuple(x.columns)


@given(seed=st.integers(0, 2**31), rows=st.integers(4, 24), levels=st.sampled_from([2, 3, 1000]))
def test_small_tables_of_chance_lose_nothing(seed, rows, levels):
    x = np.random.default_rng(seed).integers(levels, size=(rows, 12))
    with frame_as_file((x, np.arange(rows) % 2)) as path:
        assert table(path).x.shape == x.shape
