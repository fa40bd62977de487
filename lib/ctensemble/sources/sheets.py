"""CSV and xlsx tables as people save them, with every cell kept as text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from ctensemble.errors import InputError, unknown
from ctensemble.readers.names import split_named, tidy
from ctensemble.readers.read import reading

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
HEADER_WITHIN = 20  # rows
PERSON = "(patient|subject|participant|person|pat|pt|subj|case)"
HEADINGS = {  # patterns, the surest first, for a heading in lower case and without spaces or marks
    "image": ("image", "imagepath", "imagename", "path", "filepath", "file", "filename", "scan")
    + ("(image|img|file|scan|slice|volume|nifti)(id|file|filename|name|path)?",),
    "label": ("label", "diagnosis", "class", "finding", "target|category|dx|groundtruth|outcome"),
    "patient": ("patient", "patientid", "subject", "subjectid", "mrn", f"pid|{PERSON}(id|no|nr|num|number|code)")
    + ("participant|person", f"{PERSON}name"),
    "site": ("site", "hospital", "centre", "center"),
    "split": ("split", "subset|set|partition"),
}
MISSING: dict[str, tuple[str, ...]] = {"label": ("na", "n/a", "#n/a", "nan", "null", "?")}
MISSING["patient"] = (*MISSING["label"], "none", "unknown", "-")
MISSING["split"] = MISSING["label"]
NONE = "none"  # in `columns`: the sheet has no such column


@dataclass(frozen=True)
class Sheet:
    rows: list[tuple[int, dict[str, str]]]  # the line number, and the cells of the columns that are used
    used: dict[str, str]  # the heading of each
    others: dict[str, list[str]]  # the cells under the other headings

    def others_of(self, row: int) -> dict[str, str]:
        return {heading: cells[row] for heading, cells in self.others.items()}

    @property
    def summary(self) -> str:
        used = ", ".join(f"{name}={heading}" for name, heading in self.used.items())
        unless = ", unless a setting names them" * bool(self.others)
        return f"Columns used: {used}. Not used{unless}: {', '.join(self.others) or 'none'}."


def named_columns(given: str | Mapping[str, str] | None) -> dict[str, str]:
    """From `patient=pid,label=target`."""
    if not isinstance(given, Mapping):
        given = dict(part.partition("=")[::2] for part in (given or "").split(",") if part.strip())
    columns = {name.strip(): str(heading).strip() for name, heading in given.items()}
    for name, heading in columns.items():
        if name not in HEADINGS:
            raise unknown("name in `columns`:", name, HEADINGS)
        if not heading:
            raise InputError(f"`columns` needs a heading for {name}, as in {name}=HEADING.")
    return columns


def read_sheet(path: Path, required: Sequence[str], named: Mapping[str, str]) -> Sheet:
    """The rows under the first line that has the required headings."""
    with reading(path):
        tables = _workbook(path) if path.suffix.lower().startswith(".xls") else _delimited(path)
    found = [(table, line) for table in tables if (line := _header_line(table, required, named)) is not None]
    if not found:
        first = next((row for table in tables for row in table if any(row)), [])
        lists_files = "patient" in required and any(_header_line(one, ["image"], {}) is not None for one in tables)
        advice = "It lists files, so it is a manifest: pass it as the source, without --labels." * lists_files
        raise InputError(
            f"{path} needs the columns {' and '.join(required)}. Its first row is: {', '.join(first)}\n"
            + (advice or f"Say which is which: -p columns {','.join(f'{name}=HEADING' for name in required)}")
        )
    if len(found) > 1 and path.suffix.lower().startswith(".xls"):
        raise InputError(f"{path} has {len(found)} sheets with the columns {' and '.join(required)}. Keep one.")
    table, line = max(found, key=lambda pair: len(pair[0][pair[1]]))
    header, columns, body = table[line], _columns(table[line], required, named, path), {}
    for number, cells in enumerate(table[line + 1 :], line + 2):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {number}: more cells than headings. Put a value with a comma in quotes.")
        padded = [cell.strip() for cell in cells] + [""] * (len(header) - len(cells))
        if any(padded[at] for at in columns.values()) and cells != header:
            body[number] = padded
    if not body:
        raise InputError(f"{path} has headings but no rows.")
    guessed = "split" in columns and "split" not in named and _plain(header[columns["split"]]) != "split"
    if guessed and not all(split_named(cells[columns["split"]]) for cells in body.values()):
        del columns["split"]
    rows = [(n, {name: _value(name, cells[at], path, n) for name, at in columns.items()}) for n, cells in body.items()]
    unused = [at for at, heading in enumerate(header) if at not in columns.values() and heading.strip()]
    others = {tidy(header[at]): [cells[at] for cells in body.values()] for at in unused}
    return Sheet(rows, {name: tidy(header[at]) for name, at in columns.items()}, others)


def _value(column: str, cell: str, path: Path, line: int) -> str:
    if column == "patient" and re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d\d", cell):
        raise InputError(
            f"{path}, line {line}: the id {cell} was cut to scientific notation by a spreadsheet, so different "
            "patients may now share it. Export the ids again, with their column formatted as text."
        )
    return cell if column == "image" else "" if cell.casefold() in MISSING.get(column, ()) else tidy(cell)


def _header_line(table: list[list[str]], required: Sequence[str], named: Mapping[str, str]) -> int | None:
    rows = enumerate(table[:HEADER_WITHIN])
    return next((line for line, row in rows if set(required) <= set(_columns(row, required, named))), None)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", tidy(heading)).casefold()


def _columns(
    header: list[str], required: Sequence[str], named: Mapping[str, str], path: Path | None = None
) -> dict[str, int]:
    """Given the sheet's `path`, it also refuses what is wrong with this header."""
    names, taken, columns = list(map(_plain, header)), set(map(_plain, named.values())), {}
    for column, patterns in HEADINGS.items():
        # In a sheet of patients, `id` can mean nothing else; in a manifest it is often the row's number.
        patterns = (*patterns[:5], "id", *patterns[5:]) if column == "patient" and column in required else patterns
        fitting = (name for pattern in patterns for name in names if re.fullmatch(pattern, name) and name not in taken)
        heading = _plain(named[column]) if column in named else next(fitting, NONE)
        if heading != NONE and heading in names:
            if path and names.count(heading) > 1:
                raise InputError(f"{path} has two columns named {heading}. Keep one.")
            columns[column] = names.index(heading)
        elif path and heading != NONE:
            raise unknown(f"heading for `{column}` in {path}:", named[column], header)
    return columns


def _delimited(path: Path) -> list[list[list[str]]]:
    # A byte-order mark, then these in turn. A statistical guess takes some valid UTF-8 for Windows-1252.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    known = decoded.original_encoding in ("utf-8", "utf-16le", "utf-16be", "cp1252")
    if decoded.markup and (decoded.contains_replacement_characters or not known):
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8' or as xlsx")
    streams = ((io.StringIO(decoded.unicode_markup, newline=None), mark) for mark in ",;\t|")
    return [list(csv.reader(stream, delimiter=mark, skipinitialspace=True)) for stream, mark in streams]


def _workbook(path: Path) -> list[list[list[str]]]:
    import openpyxl

    if path.suffix.lower() == ".xls":
        raise InputError("the old .xls format is not read. Save it as xlsx")
    tables = []
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, data_only=True).worksheets:
            tables.append(table := [[_shown(cell) for cell in row] for row in sheet.iter_rows()])
            for merged in sheet.merged_cells.ranges:  # a merged cell holds for all its rows
                for row in table[merged.min_row : merged.max_row]:
                    row[merged.min_col - 1] = table[merged.min_row - 1][merged.min_col - 1]
    return tables


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it: 7 with the format 000 is 007."""
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)
