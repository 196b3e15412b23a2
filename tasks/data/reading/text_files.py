"""Reads a table from delimited text, which may be compressed."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from slotlab.tasks.data.dataset import LARGEST_FILE
from slotlab.tasks.data.reading.sheets import (
    HEAD_ROWS,
    Rows,
    Sheet,
    first_row,
    sheet_of_text,
    title_notes,
    usual_width,
)

SEPARATORS = "\t;|, "  # a comma may also be a decimal mark, and a space may be in any text
TAIL = 20_000  # bytes at the end of a file, in which footnotes are looked for


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
        if len(members) != 1:
            raise ValueError(f"it holds {len(members)} files. Unpack it, and give the table's path")
        return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_member,
}


def read_text(path: Path, header: bool | None, names: Sequence[str], encoding: str) -> Sheet:
    content = _as_utf8(path, encoding)
    with io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="") as text:
        lines = list(itertools.islice(text, HEAD_ROWS))
    separator, rows, starts = _split(lines)
    top, width = first_row(rows, names), usual_width(rows)
    body: bytes | memoryview = _from_line(content, starts[top])
    if separator == " ":
        body = b"\n".join(b" ".join(line.split()) for line in bytes(body).splitlines())
    elif any(f'{separator} "' in line for line in lines):  # Arrow sees only a quote that leads
        body = re.sub(re.escape(separator.encode()) + b' +"', f'{separator}"'.encode(), body)
    if header is not False and len(rows[top]) != width:
        body = _with_matching_header(bytes(body), rows[top:], separator.encode())
    columns, footnotes = _parse(body, separator, width)
    del content, body
    notes = title_notes(rows[:top])
    if footnotes:
        notes.append(f"the note {footnotes[0][:60]!r} was skipped")
    sheet = sheet_of_text(columns, header, notes)
    sheet.separator = separator
    return sheet


def _as_utf8(path: Path, encoding: str) -> bytes:
    if decompress := DECOMPRESSORS.get(path.suffix.lower()):
        unpacked = io.BytesIO()
        with decompress(path) as file:
            while piece := file.read(1 << 24):
                unpacked.write(piece)
                if unpacked.tell() > LARGEST_FILE:
                    raise ValueError(f"unpacked, it is over the limit of {LARGEST_FILE:,} bytes")
        content = unpacked.getvalue()
    else:
        content = path.read_bytes()
    return content if encoding == "utf-8" else content.decode(encoding).encode()


def _split(lines: list[str]) -> tuple[str, Rows, list[int]]:
    """The separator, the rows that it gives, and the line on which each of them starts.

    The separator is the first that gives most rows the same number of cells, and more than one.
    """
    spaced = [line.replace("\t", " ").strip() for line in lines]
    options = {s: _rows(spaced if s == " " else lines, s) for s in SEPARATORS}
    regularity = {}
    for separator, (rows, _) in options.items():
        filled, width = [row for row in rows if any(row)], usual_width(rows)
        regularity[separator] = width > 1 and sum(len(row) == width for row in filled) / len(filled)
    if regularity[" "] > regularity[","] and not re.search(r"\D,|,\D", "".join(lines)):
        regularity[","] = 0  # every comma is within a number
    best = max(SEPARATORS, key=regularity.__getitem__)
    separator = next((s for s in SEPARATORS if regularity[s] >= 0.6), best)
    return separator, *options[separator]


def _rows(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            starts.append(reader.line_num)
    except csv.Error:  # a line is one huge cell, so this is not the separator
        return [], []
    return rows, starts


def _from_line(content: bytes, line: int) -> memoryview:
    ends = [end.end() for end in itertools.islice(re.finditer(rb"\r\n|\r|\n", content), line)]
    return memoryview(content)[ends[-1] if ends else 3 * content.startswith(b"\xef\xbb\xbf") :]


def _with_matching_header(body: bytes, rows: Rows, separator: bytes) -> bytes:
    """Mend a header that has one cell more or fewer than the rows, where the cause is plain."""
    header, *rest = re.split(rb"(?=[\r\n])", body, maxsplit=1)
    surplus = len(rows[0]) - usual_width(rows)
    if surplus == -1 and not any(row[-1] for row in rows[1:] if row):  # rows end with a separator
        header += separator
    elif surplus == -1 and _are_row_names([row[0] for row in rows[1:] if len(row) > 1]):
        header = separator + header
    elif surplus == 1 and rows[0][0] == "#":  # as NumPy's savetxt writes it
        header = header.partition(separator)[2]
    elif surplus == 1 and not rows[0][-1]:
        header = header.rpartition(separator)[0]
    return b"".join([header, *rest])


def _are_row_names(cells: list[str]) -> bool:
    """Whether cells are R's row names, which have no header: all distinct, and no decimals."""
    has_decimals = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in cells)
    return len(set(cells)) == len(cells) and not has_decimals


def _parse(body: bytes | memoryview, separator: str, width: int) -> tuple[list[Any], list[str]]:
    """The columns as text, and any lines of notes below them."""
    last_lines = bytes(body[-TAIL:]).decode(errors="replace").splitlines()[::-1]
    below = list(itertools.takewhile(lambda line: _is_note(line, separator, width), last_lines))
    ragged: list[Any] = []
    notes: list[Any] = []

    def uneven(row: Any) -> str:
        if not row.text.strip(f" \t{separator}"):
            return "skip"
        (notes if row.text in below else ragged).append(row)
        return "error" if ragged else "skip"

    numbered = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=numbered, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=uneven
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        cells = f"{ragged[0].actual_columns} cells, where the rest have {width}"
        raise ValueError(f"the row {ragged[0].text[:60]!r} has {cells}") from None
    return table.columns, [row.text for row in notes]


def _is_note(line: str, separator: str, width: int) -> bool:
    """Whether a line at the end of a file is blank or a remark, and not a row cut short."""
    cells = line.count(separator) + 1
    is_remark = cells != width and re.match(r"(?i)#|\*|(notes?|source)\b", line)
    return bool(is_remark or (cells == 1 and not re.match(r"\s*[-+.]?\d", line)))
