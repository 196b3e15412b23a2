import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotlab.tasks.automata.grammar import grammar
from slotlab.tasks.data.reading.table import table
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.data.splits import TEST, TRAIN, VALIDATION, Use
from slotlab.tasks.data.synthetic import four_tasks, peaks, two_numbers

ROWS = [
    ["Size", "Colour", "Site", "Kind"],
    *(
        [f"{k * 0.37 % 9:.2f}", ("red", "blue", "grey")[k % 3], f"s{k // 4}", "ab"[k % 5 < 2]]
        for k in range(60)
    ),
]


def text(separator=",", rows=ROWS):
    return "".join(separator.join(row) + "\n" for row in rows)


def read(tmp_path, content, **settings):
    (path := tmp_path / "t.csv").write_bytes(content.encode())
    return table(str(path), **{"target": "kind", "inputs": ["size", "colour"]} | settings)


def parts(splits, seed):
    split = splits.split(seed)
    return [split.rows[split.bounds[k, 0] : split.bounds[k, -1]] for k in (TRAIN, VALIDATION, TEST)]


def test_a_clean_file_is_read_as_pandas_reads_it(tmp_path):
    data, frame = read(tmp_path, text()), pd.read_csv(tmp_path / "t.csv")
    expected = pd.get_dummies(frame[["Size", "Colour"]], prefix_sep="=")
    assert data.inputs == tuple(expected.columns)
    np.testing.assert_array_equal(data.x, expected.to_numpy(np.float32))
    assert np.array(data.heads[0].classes)[data.y[:, 0].astype(int)].tolist() == list(frame["Kind"])
    assert data.about[0] == "60 rows were read"
    assert {"numbers: Size", "3 categories: Colour", "not used: Site"} < set(data.about)
    frame.to_parquet(tmp_path / "t.parquet")
    np.testing.assert_array_equal(table(str(tmp_path / "t.parquet"), 3, inputs=[0, 1]).x, data.x)


@pytest.mark.parametrize(
    "content",
    [
        text("\t"),
        text(";").replace(".", ","),
        "\ufeff" + text().replace("\n", "\r\n"),
        "My measurements\n\n" + text(),
        "Measured in May, by hand\n" + text(),
        text().replace("\n", "\n\n", 7) + ",,,\n",
        text(" , "),
        text().replace("\n", ",\n"),
        text(rows=[[name.upper() for name in ROWS[0]], *ROWS[1:]]),
    ],
    ids=range(9),
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, content):
    clean, saved = read(tmp_path, text()), read(tmp_path, content)
    np.testing.assert_equal((saved.x, saved.y), (clean.x, clean.y))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (text(), {"inputs": ["size", "kind"]}, "'Kind' is a target"),
        (text(), {"target": "knid"}, "nearest is 'Kind'"),
        (text(), {"target": 9}, "from 0 to 3"),
        (text().replace("0.37", "0.37kg"), {}, "looks like numbers, but has '0.37kg'"),
        (text().replace("red", "Red", 1), {}, "both 'Red' and 'red'"),
        (text() + "1,red\n", {}, "2 cells, where the rest have 4"),
        ("size;colour;kind\n" + "1,200;a;x\n2,500;b;y\n" * 5, {}, "task.decimal"),
        ("1,2\n3,4\n5,7\n8,7\n", {"target": 1, "inputs": []}, "task.header"),
        (text().replace("red", "red.", 1), {}, "both 'red' and 'red.'"),
        ("", {}, "no two columns"),
    ],
    ids=range(10),
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, settings, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, **settings)


def test_sequences_become_symbols(tmp_path):
    strings = ["".join(row) for row in np.random.default_rng(0).choice([*"ACGT"], (50, 12))]
    rows = [["dna", "kind"], *([own, "xy"[k % 2]] for k, own in enumerate(strings))]
    data = read(tmp_path, text(rows=rows), inputs=[])
    assert ["".join("ACGT"[k] for k in row.reshape(12, 4).argmax(1)) for row in data.x] == strings


def test_groups_and_duplicates_stay_on_one_side(tmp_path):
    rows = [*ROWS, *([*row[:2], f"copy{k}", row[3]] for k, row in enumerate(ROWS[1:20]))]
    splits = RowTask.of(read(tmp_path, text(rows=rows), group="site"), Use()).splits
    for seed in range(30):
        split = parts(splits, seed)
        assert sorted(np.concatenate(split)) == list(range(79))
        for key in (lambda row: row[2], lambda row: tuple(row[:2])):
            sides = [{key(rows[k + 1]) for k in own} for own in split]
            assert sum(map(len, sides)) == len(set.union(*sides))
    assert set(parts(splits, 0)[TEST]) != set(parts(splits, 1)[TEST])


@given(seed=st.integers(0, 2**31), train=st.integers(2, 190))
def test_a_smaller_training_set_lies_within_a_larger(seed, train):
    small, large = (
        parts(RowTask.of(four_tasks(), Use(train=size, test=64)).splits, seed)
        for size in (train, 192)
    )
    assert len(small[TRAIN]) == train
    assert set(small[TRAIN]) < set(large[TRAIN])
    assert set(small[TEST]) == set(large[TEST])


def test_scaling_sees_the_training_rows_alone(tmp_path):
    splits = RowTask.of(read(tmp_path, text()), Use()).splits
    scaling, own = splits.scaling(splits.split(3)), splits.data.x[parts(splits, 3)[TRAIN], 0]
    assert [scaling["shift"][0], 1 / scaling["scale"][0]] == pytest.approx(
        [own.mean(), own.std()], 1e-5
    )


def test_the_synthetic_targets():
    assert four_tasks().y.mean(0).tolist() == [0.75, 0.75, 0.25, 0.25]
    assert len(set(four_tasks(split_by="relevant").groups)) == 64
    data = peaks()
    assert (data.x.shape[1], len({head.name for head in data.heads})) == (60, 120)
    tops = data.x.reshape(-1, 6, 10).argmax(2) / 9
    assert np.abs(np.where(tops[:, 0] > 0.5, tops[:, 1], tops[:, 2]) - data.y[:, 0]).max() < 0.06
    data = two_numbers(squashed=False)
    a, b = ((data.x.reshape(-1, 2, 10) > 0) @ 2 ** np.arange(9, -1, -1)).T * 10 / 1023 - 5
    np.testing.assert_allclose(data.y, np.c_[a + b, a - b], atol=1e-5)


@pytest.mark.parametrize(
    ("sentence", "legal"),
    [
        ("boys who Mary chases walk .", True),
        ("dog who sees cats who girl feeds hears John .", True),
        ("boys who Mary chases walks .", False),
        ("boys who chases cats walk .", False),
        ("boy who cats walk lives .", False),
        ("boy chases .", False),
    ],
)
def test_the_grammar_gives_a_chance_to_legal_sentences_alone(sentence, legal):
    machine, state, chance = grammar(), 0, 1.0
    np.testing.assert_allclose(machine.probability.sum(1), 1, atol=1e-9)
    for word in map(machine.symbols.index, sentence.split()):
        state, chance = machine.following[state, word], chance * machine.probability[state, word]
    assert (chance > 0) == legal
