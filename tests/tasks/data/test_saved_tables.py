"""A table gives the same dataset however it was saved, or is refused with every cause."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from slotlab import StudyError
from slotlab.studies.config.tables.table_files import frame_as_file
from slotlab.tasks.data.reading.columns import Parser
from slotlab.tasks.data.reading.sheets import Sheet
from slotlab.tasks.data.reading.table import table

ROWS = 60
DRAW = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "site": DRAW.choice(["north end", "south", "east"], ROWS),
        "weight": DRAW.normal(70, 9, ROWS).round(2),
        "cost": DRAW.normal(0, 9000, ROWS).round(1),
        "y": DRAW.choice(["cat", "dog"], ROWS),
    }
)
CSV = FRAME.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    """Reads text, or a frame that is saved as CSV."""

    def read(content=FRAME, name="t.csv", **settings):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(settings.get("encoding", "utf-8")))
        return table(str(tmp_path / name), **{"target": "y"} | settings)

    return read


def assert_same(data, clean):
    assert (data.inputs, data.heads) == (clean.inputs, clean.heads)
    np.testing.assert_equal((data.x, data.y), (clean.x, clean.y))


def numbers_in(cells, separator="\t", **settings):
    column = pa.chunked_array([cells], pa.string())
    sheet = Sheet(["a"], [column], np.arange(len(cells)), separator=separator)
    found = Parser(sheet, **settings).numbers(column)
    return None if found is None else found.values.tolist()


SAVERS = {
    **dict.fromkeys(["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip"], lambda p: FRAME.to_csv(p)),
    "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "t.feather": FRAME.to_feather,
    "t.parquet": lambda path: FRAME.set_axis(FRAME.index[::-1].tolist()).to_parquet(path),
    "spaces.txt": lambda path: FRAME.to_csv(path, sep=" ", index=False),
    "european.txt": lambda path: FRAME.to_csv(path, sep=" ", index=False, decimal=","),
    "from-r.txt": lambda path: FRAME.to_csv(path, sep=" ", index_label=False, quoting=2),
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_gives_the_clean_result(read, tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert_same(table(str(tmp_path / name), "y"), read())


def test_columns_aligned_with_spaces(read):
    frame = FRAME.drop(columns="site")
    for text in (
        frame.to_string(index=False),
        frame.to_string(),
        "# " + frame.to_csv(sep=" ", index=False),
    ):
        assert_same(read(text), read(frame))


def test_a_header_that_lacks_a_name_shifts_no_column(read):
    with pytest.raises(ValueError, match="3 cells, where the rest have 4"):
        read(CSV.replace("cost,", "", 1))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.xz", "t.zip", "t.xlsx", "t.parquet"])
def test_a_damaged_file_is_refused(tmp_path, name):
    SAVERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="cannot be read"):
        table(str(path), "y")


def test_another_encoding_is_named_and_then_read(read, tmp_path):
    accented = CSV.replace("south", "São Paulo")
    for encoding in ("cp1252", "utf-16"):
        assert_same(read(accented, "other.csv", encoding=encoding), read(accented))
        with pytest.raises(ValueError, match=r"task\.encoding"):
            table(str(tmp_path / "other.csv"), "y")


def test_the_sheet_is_found_or_asked_for(read, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"item": [*"abcd"], "meaning": [*"efgh"]}).to_excel(book, sheet_name="Key")
        FRAME.to_excel(book, sheet_name="2023", index=False)
    assert_same(table(str(path), "y"), read())
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME[:30].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(ValueError, match=r"'2023', '2024'\. Set task\.sheet"):
        table(str(path), "y")
    assert [len(table(str(path), "y", sheet=sheet).x) for sheet in ("2024", 2023, 2)] == [
        30,
        60,
        30,
    ]


def test_a_workbooks_merged_cells_dates_and_durations(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["site", "on", "took", "y"])
    for k in range(8):
        day, took = datetime.date(1970, 1, 1 + k), datetime.timedelta(hours=7.5 * k)
        book.active.append(["ab"[k // 4], day, took, "pq"[k % 2]])
    book.active.merge_cells("A2:A5")
    book.save(path := tmp_path / "t.xlsx")
    expected = [[k < 4, k >= 4, k, 7.5 * k] for k in range(8)]
    np.testing.assert_allclose(table(str(path), "y").x, expected)


NUMERIC = FRAME[["weight", "cost"]]


@pytest.mark.parametrize(
    ("data", "target"),
    [
        ((NUMERIC, FRAME["y"].set_axis(FRAME.index + 5)), None),
        ((NUMERIC.to_numpy(), FRAME["y"].tolist()), "y"),
        ((sparse.csr_array(NUMERIC.to_numpy()), FRAME[["y"]].to_numpy()), None),
        (FRAME.iloc[:, 1:].to_numpy(), -1),
        (FRAME.iloc[:, 1:].to_records(index=False), "y"),
        (FRAME.iloc[:, 1:].to_dict("list"), "y"),
        (pa.table(FRAME.iloc[:, 1:]), "y"),
    ],
    ids=range(7),
)
def test_data_in_memory(read, data, target):
    with frame_as_file(data) as path:
        held, clean = table(path, target), read(exclude=["site"])
    np.testing.assert_equal((held.x, held.y), (clean.x, clean.y))


def test_a_frames_own_types_give_the_result_of_its_csv(read):
    frame = FRAME.astype({"site": "category", "y": "category"}).assign(
        band=pd.cut(FRAME["weight"], [0, 65, 75, 200]),
        mixed=[1, "?", 2.5, None] * 15,
        count=pd.array([1, None, 3] * 20, "Int64"),
        seen=pd.date_range("2024-03-01", periods=ROWS, freq="37h", tz="Europe/Paris")[::-1],
        took=pd.to_timedelta(np.arange(ROWS) % 7 * 450, "m"),
    )
    with frame_as_file(frame.assign(tags=[["a"], 1] * 30)) as path:
        assert_same(table(path, "y", exclude=["tags"]), read(frame))
        with pytest.raises(ValueError, match="'tags' holds list"):
            table(path, "y")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((np.zeros((9, 2)), np.zeros(8)), "X has 9 rows"),
        (np.zeros((9, 2, 2)), "3 axes"),
        ((FRAME, FRAME["y"]), "X has a column 'y'"),
        ("t.csv", "is a str"),
    ],
)
def test_data_that_is_no_table_is_refused(data, message):
    with pytest.raises(StudyError, match=message), frame_as_file(data):
        pass


@given(
    values=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    marks=st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]),
    form=st.sampled_from(["{}{}", "{}${}", "{}{} €", "EUR {}{}", "{}{} kg", "{1}{0}"]),
)
def test_written_numbers_keep_their_values(values, marks, form):
    digits = [f"{abs(value) / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    signs = ["-" if value < 0 else "" for value in values]
    assert numbers_in(list(map(form.format, signs, digits))) == [value / 100 for value in values]


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["12.5%", "-3 %"], {}, [0.125, -0.03]),
        (["(1,200.50)", "−4", "1,23,456"], {}, [-1200.5, -4, 123456]),
        (["1,200", "950"], {"separator": ","}, [1200, 950]),
        (["1.200", "950"], {}, [1.2, 950]),
        (["1.200", "950"], {"decimal": ","}, [1200, 950]),
        (["1,5e3", "2e-1"], {}, [1500, 0.2]),
        (["12:30 am", "1:15 PM", "23:00:36"], {}, [0.5, 13.25, 23.01]),
        (["02/01/1970", "03/01/1970"], {"date_order": "mdy"}, [31, 59]),
        (["18", "19", "20-29", "65+", "<5"], {}, None),
        (["1st", "2nd", "3rd"], {}, None),
        (["unknown", "none"], {}, None),
    ],
)
def test_cells(cells, settings, values):
    assert numbers_in(cells, **settings) == (values and pytest.approx(values))


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"),
        *("%d-%b-%y", "%Y-%m-%dT%H:%M:%S%z", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"),
    ],
)
def test_dates_are_days(layout):
    hours = np.arange(30) * (247 if "%M" in layout else 240)
    moments = pd.Timestamp("2021-06-01", tz="UTC") + pd.to_timedelta(hours, "h")
    days = [moment.timestamp() / 86_400 for moment in moments]
    assert numbers_in(moments.strftime(layout).tolist()) == pytest.approx(days, abs=1e-6)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["01/02/2024", "03/04/2024"], ",", "task.date_order"),
        (["22-06-13", "23-01-14"], ",", "task.date_order"),
        (["13/02/2024", "02/13/2024"], ",", "looks like dates"),
        (["31-Jan-55", "31-Jan-85"], ",", "century"),
        (["1.234", "12.500", "7"], ";", "task.decimal"),
        (["1,234", "7"], "\t", "task.decimal"),
        (["1.5", "2,5"], "\t", "one decimal mark"),
        (["$5", "€5"], ",", "one unit"),
        (["5%", "0.05"], ",", "one unit"),
        (["1.5", "2.5", "<0.1"], ",", "has '<0.1'"),
        (["3", "4", "5", "-999"], ",", "task.missing"),
    ],
)
def test_ambiguous_cells_are_refused(cells, separator, message):
    with pytest.raises(ValueError, match=message):
        numbers_in(cells, separator)


def test_other_columns_settle_a_decimal_mark(read):
    lines = [f"{k},5;1.{k}00;{'ab'[k % 2]}" for k in range(1, 9)]
    assert read("\n".join(["a;b;y", *lines])).x[0].tolist() == [1.5, 1100]


@pytest.mark.parametrize("marker", ["NA", "n/a", "<NA>", "?", "NULL", "nan", "-", "None", "#N/A"])
def test_a_marker_is_an_empty_cell(read, marker):
    frame = FRAME.assign(weight=FRAME["weight"].where(FRAME.index % 5 == 0))
    frame.loc[::7, "y"], frame.loc[::9, "site"] = None, None
    assert_same(read(frame.to_csv(index=False, na_rep=marker)), read(frame))


def test_words_that_only_look_like_markers_stay_classes(read):
    for classes in (["Mild", "None", "Severe"], ["+", "-"], ["K", "Li", "Na"], ["mild", "none"]):
        assert list(read(FRAME.assign(y=np.resize(classes, ROWS))).heads[0].classes) == classes
    regions = FRAME.assign(y=np.resize(["AS", "EU", "NA"], ROWS))
    with pytest.raises(ValueError, match=r"task\.not_missing"):
        read(regions)
    assert [len(read(regions, **{key: ["NA"]}).y) for key in ("not_missing", "missing")] == [60, 40]
    coded = FRAME.assign(y=np.resize([0, 1, -9], ROWS))
    assert read(coded, missing=[-9]).heads[0].classes == ("0", "1")


def summary(label, how, rows=FRAME):
    return f"{label},{rows['weight'].agg(how):.2f},{rows['cost'].agg(how):.1f},cat\n"


HALVES = FRAME[:30], FRAME[30:]


@pytest.mark.parametrize(
    "content",
    [
        CSV + summary("Total", "sum"),
        CSV + summary("", "sum"),
        CSV + summary("Yhteensä", "sum"),
        CSV + "\n" + summary("Mean", "mean") + summary("SD", "std") + "Source: a survey, 2020\n",
        CSV.replace("\n", "\n" + summary("Total", "sum"), 1),
        "".join(
            half.to_csv(index=False) + summary(f"Subtotal {k}", "sum", half)
            for k, half in enumerate(HALVES)
        ),
        "Exported,2024-01-01,,\n# by, hand\n" + CSV,
    ],
    ids=range(7),
)
def test_rows_that_are_not_data_are_left_out_and_named(read, content):
    assert_same(data := read(content), read())
    assert "left out" in data.about[0] or "skipped" in data.about[0]


def test_a_category_called_total_is_data_and_the_footer_can_be_set(read):
    assert len(read(CSV.replace("south", "total") + summary("total", "mean")).x) == ROWS + 1
    totalled = CSV + summary("Total", "sum")
    assert [len(read(totalled, footer=rows).x) for rows in (0, 3)] == [ROWS + 1, ROWS - 2]


def test_one_message_names_every_column_at_fault_and_its_setting(read):
    frame = FRAME.assign(
        day=np.resize(["01/02/2024", "03/04/2024"], ROWS),
        dose=np.resize(["1.5", "2.5", "3.5", "tbc"], ROWS),
        label=FRAME["y"].str.upper(),
        ward=np.resize(["A", "a", "B"], ROWS),
    )
    with pytest.raises(ValueError, match="5 problems") as refusal:
        read(frame, group="hospital")
    lines = str(refusal.value).splitlines()
    mends = {"hospital": "group", "day": "date_order", "dose": "missing", "label": "exclude"}
    for column, setting in (mends | {"ward": "categories"}).items():
        assert any(f"'{column}'" in line and f"task.{setting}" in line for line in lines)
    mended = read(frame, date_order="dmy", missing=["tbc"], exclude=["label"], categories=["ward"])
    assert len(mended.inputs) == 10
