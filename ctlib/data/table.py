"""Two columns of numbers, out of a table as a spreadsheet saves it or a person types it."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bs4.dammit import UnicodeDammit
from numpy.typing import NDArray

from ctlib.data.numerals import is_number, parse_numbers
from ctlib.errors import UserError

# In order of trust: commas and spaces also occur inside numbers.
SEPARATORS = ("\t", ";", "|", ",", " ")
PREVIEW_ROWS = 200
# A comment or a summary, but not a spreadsheet's #N/A or #DIV/0!, which stands for a value.
NOTE = re.compile(r"#(?!N/A|\S+[!?]$).*|((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
TORN = re.compile(r"\d+ +[+-]?\d+")
YEAR = re.compile(r"(19|20)\d\d")
WORD = re.compile(r"(?!(na|n/a|nan|inf|null|none)$)[^\W\d]", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def numeric(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if is_number(cell)]


def read_table(
    path: Path, columns: str | None, max_rows: int
) -> tuple[NDArray[np.float64], tuple[str, str]]:
    """The points and the names of their axes. Reading stops a little past ``max_rows``.

    Titles, empty rows, notes below the table, text columns and row numbers are passed over.
    Anything that could be a point and cannot be read as one is an error.
    """
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    separator = max(SEPARATORS, key=lambda s: _score(_rows(text, s, PREVIEW_ROWS)))
    header, body = _split(_rows(text, separator, max_rows + PREVIEW_ROWS))
    names = [header.cell(i) for i in range(max(len(row.cells) for row in [header, *body]))]
    chosen = pick_columns(columns, names) if columns else _guess_columns(names, body)
    cells = [(row.line, row.cell(column)) for row in body for column in chosen]
    points = np.array(parse_numbers(cells, separator)).reshape(-1, 2)
    return points, (names[chosen[0]] or "x", names[chosen[1]] or "y")


def pick_columns(columns: str, names: list[str]) -> list[int]:
    """The indices that ``"height,weight"`` or ``"2,3"`` (counting from 1) stand for."""
    known = {str(i + 1): i for i in range(len(names))}
    known |= {name.casefold(): i for i, name in enumerate(names) if name}
    wanted = [part.strip().casefold() for part in columns.split(",")]
    if len(wanted) != 2 or not all(part in known for part in wanted):
        raise UserError(
            f"columns is {columns!r}; give two of {_listing(names, range(len(names)))}, "
            "with a comma between them"
        )
    return [known[part] for part in wanted]


def _rows(text: str, separator: str, limit: int) -> list[Row]:
    if separator == " ":
        text = text.replace("\t", " ")
    lines = (line.strip() if separator == " " else line for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return list(islice((row for row in rows if any(row.cells)), limit))
    except csv.Error as error:
        raise UserError(f"line {reader.line_num} is not CSV ({error}); save it as CSV") from error


def _score(rows: list[Row]) -> tuple[float, bool]:
    """How many rows hold a point, up to half of them; then whether numbers are left whole."""
    # Cut at its commas, "1,5 2,5" leaves "5 2".
    torn = sum(any(TORN.fullmatch(cell) and not is_number(cell) for cell in r.cells) for r in rows)
    return min(sum(len(row.numeric) >= 2 for row in rows), len(rows) / 2), 2 * torn < len(rows)


def _split(rows: list[Row]) -> tuple[Row, list[Row]]:
    """The header, which is empty if there is none, and the rows of the table itself."""
    layouts = Counter(tuple(row.numeric) for row in rows[:PREVIEW_ROWS] if not _is_note(row))
    numeric = next((layout for layout, _ in layouts.most_common() if len(layout) >= 2), None)
    if numeric is None:
        raise UserError("no row has two numbers; save a CSV with a point on each row")

    def has_number(row: Row) -> bool:
        return not _is_note(row) and any(is_number(row.cell(column)) for column in numeric)

    def has_word(row: Row) -> bool:
        return any(WORD.match(row.cell(column)) for column in numeric)

    # A number beside a word is a title, such as "Year,2024", unless it touches the points.
    first = next(i for i, row in enumerate(rows) if has_number(row) and not has_word(row))
    while first and has_number(rows[first - 1]) and rows[first - 1].line + 1 == rows[first].line:
        first -= 1
    last = next(i for i in reversed(range(len(rows))) if has_number(rows[i]))
    above, body = rows[:first], rows[first : last + 1]
    if _is_pandas_header(body[0], body[1:]):
        return Row(0, []), body[1:]
    headers = (row for row in reversed(above) if all(row.cell(i) for i in numeric[1:]))
    header = next(headers, Row(0, []))
    years = [
        row for row in body[:PREVIEW_ROWS] if all(YEAR.fullmatch(row.cell(i)) for i in numeric)
    ]
    if not header.cells and years == body[:1] and len(body[0].cells) > len(numeric):
        header = body[0]  # as in "Country,2019,2020"
    body = [row for row in body if row.cells != header.cells and not _is_note(row)]
    return Row(header.line, [cell.lstrip("# ") for cell in header.cells]), body


def _is_note(row: Row) -> bool:
    first = next(filter(None, row.cells))
    return bool(NOTE.fullmatch(first))


def _is_pandas_header(row: Row, below: list[Row]) -> bool:
    """pandas calls unnamed columns 0 and 1. Where all else has decimals, that is no point."""
    if row.cells == ["", "0", "1"]:
        return True
    return row.cells == ["0", "1"] and all("." in other.cells[-1] for other in below)


def _guess_columns(names: list[str], body: list[Row]) -> list[int]:
    preview = body[:PREVIEW_ROWS]
    counts = Counter(column for row in preview for column in row.numeric)
    numeric = sorted(column for column, count in counts.items() if 2 * count >= len(preview))
    if len(numeric) > 2:
        first = [row.cell(numeric[0]) for row in body]
        if any(first == [str(i + start) for i in range(len(body))] for start in (0, 1)):
            numeric = numeric[1:]  # row numbers
    if len(numeric) != 2:
        raise UserError(
            f"it has numbers in the columns {_listing(names, numeric)}; "
            "set columns to the two that you want, with a comma between them"
        )
    for row in body:  # as when one row has a decimal comma in a comma-separated file
        extra = range(numeric[-1] + 1, len(row.cells))
        if any(not names[column] and is_number(row.cells[column]) for column in extra):
            raise UserError(f"line {row.line} has an extra number; remove it, or set columns")
    swapped = [names[column].casefold() for column in numeric] == ["y", "x"]
    return numeric[::-1] if swapped else numeric


def _listing(names: list[str], columns: range | list[int]) -> str:
    shown = ", ".join(repr(names[i]) if names[i] else str(i + 1) for i in columns[:12])
    return shown + (", ..." if len(columns) > 12 else "")
