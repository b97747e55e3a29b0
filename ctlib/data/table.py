"""Two columns of numbers, out of a table as a spreadsheet saves it or a person types it."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from ctlib.data.numerals import is_number, parse_numbers
from ctlib.errors import UserError

# In order of trust: commas and spaces also occur inside numbers.
SEPARATORS = ("\t", ";", "|", ",", " ")
PREVIEW_ROWS = 200
SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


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
    text = str(charset_normalizer.from_bytes(path.read_bytes()).best() or "").lstrip("\ufeff")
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


def _score(rows: list[Row]) -> float:
    """Whether most rows hold a point; failing that, how many do."""
    return min(sum(len(row.numeric) >= 2 for row in rows), len(rows) / 2)


def _split(rows: list[Row]) -> tuple[Row, list[Row]]:
    """The header, which is empty if there is none, and the rows of the table itself."""
    layouts = Counter(tuple(row.numeric) for row in rows[:PREVIEW_ROWS])
    numeric = next((layout for layout, _ in layouts.most_common() if len(layout) >= 2), None)
    if numeric is None:
        raise UserError("no row has two numbers; save a CSV with a point on each row")

    def holds_data(row: Row) -> bool:
        if row.cells[0].startswith("#") or any(SUMMARY.fullmatch(cell) for cell in row.cells):
            return False
        filled = [row.cell(column) for column in numeric]
        # Beside a word, as in "Year,2024" or "x,y,2024", a number is a caption.
        words = [cell for cell in filled if cell and not is_number(cell) and not _missing(cell)]
        return any(map(is_number, filled)) and (not words or first is not None)

    first = None
    first = next((i for i, row in enumerate(rows) if holds_data(row)), 0)
    last = next(i for i in range(len(rows), first, -1) if i == first + 1 or holds_data(rows[i - 1]))
    above, body = rows[:first], rows[first:last]
    if body[0].cells in _default_headers(len(body[0].cells)) and _fractional(body[1:]):
        return Row(0, []), body[1:]
    headers = [row for row in above if all(row.cell(column) for column in numeric[1:])]
    header = headers[-1] if headers else Row(0, [])
    body = [row for row in body if row.cells != header.cells and not row.cells[0].startswith("#")]
    return Row(header.line, [cell.lstrip("# ") for cell in header.cells]), body


def _missing(cell: str) -> bool:
    return cell.casefold().lstrip("#+-") in ("", "na", "n/a", "nan", "inf", "null", "none")


def _default_headers(width: int) -> list[list[str]]:
    """What pandas writes above unnamed columns, with and without its index."""
    numbers = [str(i) for i in range(width)]
    return [numbers, ["", *numbers[:-1]]]


def _fractional(rows: list[Row]) -> bool:
    """Whether the last column never holds a bare integer, so that one above it is no point."""
    return bool(rows) and not any(row.cells[-1].lstrip("-").isdigit() for row in rows)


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
    for row in body:
        if any(column not in counts or not names[column] for column in {*row.numeric} - {*numeric}):
            if row.numeric[-1] > numeric[-1]:
                raise UserError(
                    f"line {row.line} has more numbers than the others; "
                    "remove the extra one, or set columns"
                )
    swapped = [names[column].casefold() for column in numeric] == ["y", "x"]
    return numeric[::-1] if swapped else numeric


def _listing(names: list[str], columns: range | list[int]) -> str:
    shown = ", ".join(repr(names[i]) if names[i] else str(i + 1) for i in columns[:12])
    return shown + (", ..." if len(columns) > 12 else "")
