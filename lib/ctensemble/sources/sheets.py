"""CSV and xlsx tables as people save them, with every cell kept as text."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ctensemble.errors import InputError
from ctensemble.readers.names import tidy
from ctensemble.readers.read import reading

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
HEADER_WITHIN = 20  # rows
HEADINGS = {
    "image": ("image", "imagepath", "imagename", "path", "filepath", "file", "filename", "scan"),
    "label": ("label", "diagnosis", "class", "finding"),
    "patient": ("patient", "patientid", "subject", "subjectid", "mrn"),
    "site": ("site", "hospital", "centre", "center"),
    "split": ("split",),
}

Row = tuple[int, dict[str, str]]  # the line number, and the cells under the headings that we know


def read_sheet(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that has the required headings."""
    with reading(path):
        tables = _workbook(path) if path.suffix.lower().startswith(".xls") else _delimited(path)
    found = [(table, line) for table in tables if (line := _header_line(table, required)) is not None]
    if not found:
        first = next((row for table in tables for row in table if any(row)), [])
        raise InputError(f"{path} needs the columns {' and '.join(required)}. Its first row is: {', '.join(first)}")
    if len(found) > 1 and path.suffix.lower().startswith(".xls"):
        raise InputError(f"{path} has {len(found)} sheets with the columns {' and '.join(required)}. Keep one.")
    table, line = max(found, key=lambda pair: len(pair[0][pair[1]]))
    header, columns = table[line], _columns(table[line], required, path)
    rows = []
    for number, cells in enumerate(table[line + 1 :], line + 2):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {number}: more cells than headings. Put a value with a comma in quotes.")
        row = {name: cells[column].strip() if column < len(cells) else "" for name, column in columns.items()}
        if any(row.values()) and cells != header:
            rows.append((number, {name: cell if name == "image" else tidy(cell) for name, cell in row.items()}))
    if not rows:
        raise InputError(f"{path} has headings but no rows.")
    return rows


def _header_line(table: list[list[str]], required: Sequence[str]) -> int | None:
    lines = (line for line, row in enumerate(table[:HEADER_WITHIN]) if set(required) <= set(_columns(row, required)))
    return next(lines, None)


def _columns(header: list[str], required: Sequence[str], path: Path | None = None) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", cell).casefold() for cell in header]
    columns = {}
    for column, spellings in HEADINGS.items():
        # In a sheet of patients, `id` can mean nothing else; in a manifest it is often the row's number.
        spellings = (*spellings, "id") if column == "patient" and column in required else spellings
        if heading := next((spelling for spelling in spellings if spelling in names), None):
            if path and names.count(heading) > 1:
                raise InputError(f"{path} has two columns named {heading}. Keep one.")
            columns[column] = names.index(heading)
    return columns


def _delimited(path: Path) -> list[list[list[str]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx") from None
    return [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"]


def _workbook(path: Path) -> list[list[list[str]]]:
    import openpyxl

    if path.suffix.lower() == ".xls":
        raise InputError("the old .xls format is not read. Save it as xlsx")
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs write a wrong extent
        return [[[_shown(cell) for cell in row] for row in sheet.iter_rows()] for sheet in book.worksheets]


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it: 7 with the format 000 is 007."""
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)
