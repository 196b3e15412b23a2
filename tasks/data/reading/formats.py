"""Reads a table's file with the library that its suffix calls for."""

import lzma
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from slotlab.tasks.data.reading import workbooks
from slotlab.tasks.data.reading.sheets import TARGET_KEY, Sheet
from slotlab.tasks.data.reading.text_files import read_text

READ_ERRORS = pa.ArrowException, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error
ENCODING_ADVICE = 'Set task.encoding, to "cp1252" or "utf-16" for example, or save it as UTF-8'


def read_sheet(
    path: Path,
    header: bool | None,
    names: Sequence[str] = (),
    sheet: str | int | None = None,
    encoding: str = "utf-8",
) -> Sheet:
    """`names` are the columns that the study names, with the target first. Raises ValueError."""
    suffix = path.suffix.lower()
    is_typed, is_workbook = suffix in TYPED, suffix in workbooks.SUFFIXES
    if sheet is not None and not is_workbook:
        raise ValueError("it is not a workbook, so it takes no task.sheet")
    if encoding != "utf-8" and (is_typed or is_workbook):
        raise ValueError("it is not a text file, so it takes no task.encoding")
    if names and header is False:
        raise ValueError("with task.header = false, columns go by their positions")
    header = True if names else header
    try:
        if is_typed:
            return _typed_sheet(TYPED[suffix](path))
        if is_workbook:
            return workbooks.read_workbook(path, header, names, sheet)
        return read_text(path, header, names, _checked_encoding(encoding))
    except UnicodeError:
        raise ValueError(f"it is not {encoding.upper()} text. {ENCODING_ADVICE}") from None
    except READ_ERRORS as error:
        advice = f". {ENCODING_ADVICE}" if "UTF8" in str(error) else ""
        raise ValueError(f"it cannot be read: {str(error)[:300]}{advice}") from None


def _checked_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"task.encoding is {encoding!r}, which is no encoding of text") from None
    return encoding


def _typed_sheet(table: Any) -> Sheet:
    names = [name.strip() for name in table.column_names]
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    target = (table.schema.metadata or {}).get(TARGET_KEY)
    return Sheet(
        names,
        table.columns,
        np.arange(len(table)),
        index=frozenset(k for k, name in enumerate(table.column_names) if name in index),
        target=target and target.decode(),
    )


def _read_parquet(path: Path) -> Any:
    with pyarrow.parquet.ParquetFile(path) as file:
        return file.read()


def _read_feather(path: Path) -> Any:
    with pa.OSFile(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _read_array(path: Path) -> Any:
    from slotlab.tasks.data.reading.in_memory import as_arrow  # pandas is slow to import

    return as_arrow(np.load(path, allow_pickle=False))


TYPED = dict.fromkeys([".parquet", ".pq"], _read_parquet)
TYPED |= {".feather": _read_feather, ".arrow": _read_feather, ".npy": _read_array}
