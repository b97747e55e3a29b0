"""Two columns of numbers, out of a table as a spreadsheet saves it or a person types it."""

import io
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from charset_normalizer import from_bytes
from numpy.typing import NDArray

from ctlib.data.numerals import is_number, parse_numbers
from ctlib.errors import UserError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # nearly any bytes are valid in the last
# In order of trust: commas and spaces also occur inside numbers.
SEPARATORS = ("\t", ";", "|", ",", " ")
PREVIEW_ROWS, PREVIEW_COLUMNS, PREVIEW_CELLS = 200, 1000, 50_000
MAX_CELLS = 50_000_000
STRAYS, FAR = 5, 100  # different values, and how far beyond the others they lie
SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
# Perhaps a comment, but not a spreadsheet's #N/A or #DIV/0!, which stands for a value.
HASHED = re.compile(r"#(?!N/A|\S+[!?]$)")
COMMENT = re.compile(r"#+(\s|$)")
UNNAMED = "Unnamed: 0"  # what pandas calls a saved index when it reads the file again
TORN = re.compile(r"\d+ +[+-]?\d+")
YEAR = re.compile(r"(19|20)\d\d")
WORD = re.compile(r"(?!(na|n/a|nan|inf|null|none)$)[^\W\d]", re.IGNORECASE)

Cells = NDArray[Any]  # of stripped text


class Table(NamedTuple):
    """Rows of equal length, none of them empty."""

    lines: NDArray[np.intp]
    cells: Cells

    def rows(self, which: Any) -> "Table":
        return Table(self.lines[which], self.cells[which])

    def preview(self) -> Cells:
        return self.cells[: _preview_rows(self.cells.shape[1])]


def read_table(
    path: Path, columns: str | None, max_rows: int
) -> tuple[NDArray[np.float64], tuple[str, str]]:
    """The points and the names of their axes.

    Titles, empty rows, notes below the table, text columns and row numbers are passed over.
    Anything that could be a point and cannot be read as one is an error.
    """
    readings = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=100)
    text = str(min(readings, key=lambda reading: reading.encoding == "cp1252", default=""))
    lines = [line.rstrip("\n") for line in io.StringIO(text, newline=None)]
    filled = np.flatnonzero([bool(line.strip(' \t;|,"')) for line in lines])
    check_count(len(filled) - PREVIEW_ROWS, max_rows)
    start = lines[: filled[:PREVIEW_ROWS].max(initial=0) + 1]
    separator = max(SEPARATORS, key=lambda s: _score(start, s))
    names, body = _split(_read(lines, separator), separator)
    check_count(len(body.lines), max_rows)
    chosen = pick_columns(columns, names) if columns else _guess_columns(names, body)
    points = parse_numbers(body.cells[:, chosen], body.lines, separator)
    check_strays(points, "line", body.lines)
    return points, (names[chosen[0]] or "x", names[chosen[1]] or "y")


def check_count(points: int, limit: int) -> None:
    if points > limit:
        raise UserError(f"it has over {limit:,} points; use a sample of them")


def check_strays(points: NDArray[np.float64], row: str, numbers: NDArray[np.intp]) -> None:
    """A few values far from all others would squeeze those into a dot, once the axis is scaled."""
    for values in points.T / 4:  # so that no difference overflows
        reach = np.unique(away := np.abs(values - np.median(values)))[-STRAYS - 1 :]
        for bulk in reach[:-1][(reach[1:] / FAR > reach[:-1]) & (reach[:-1] > 0)]:
            if len(far := np.flatnonzero(away > bulk)) <= len(points) / 10:
                more = f", like {len(far) - 1:,} more," * (len(far) > 1)
                raise UserError(
                    f"{row} {numbers[far[0]]}{more} holds {4 * values[far[0]]:g}, over {FAR} times "
                    "as far out as the other points; correct or remove it, or take logarithms"
                )


def pick_columns(columns: str, names: list[str]) -> list[int]:
    """The indices that ``"height,weight"`` or ``"2,3"`` (counting from 1) stand for."""
    known = {str(i + 1): i for i in range(len(names))}
    for spellings in ([name.lstrip("# ") for name in names], names):
        known |= {name.casefold(): i for i, name in enumerate(spellings) if name}
    wanted = [part.strip().casefold() for part in columns.split(",")]
    if len(wanted) != 2 or not all(part in known for part in wanted):
        raise UserError(
            f"columns is {columns!r}; give two of {_listing(names, range(len(names)))}, "
            "with a comma between them"
        )
    return [known[part] for part in wanted]


def _preview_rows(width: int) -> int:
    return min(max(PREVIEW_CELLS // width, 10), PREVIEW_ROWS)


def _read(lines: list[str], separator: str, preview: bool = False) -> Table:
    import pandas as pd  # slow to import

    spaces = separator == " "
    widths = [len(line.split()) if spaces else line.count(separator) + 1 for line in lines]
    width = max([1, *widths])
    if preview and width > PREVIEW_CELLS // PREVIEW_ROWS:
        lines = list(filter(None, lines))[: _preview_rows(width)]
    if width * len(lines) > MAX_CELLS:
        raise UserError(
            f"with the {width:,} cells of line {widths.index(width) + 1} it has over "
            f"{MAX_CELLS:,}; save only the two columns that you want"
        )
    try:
        frame = pd.read_csv(
            # The empty first row gives every row the same length.
            io.StringIO("\n".join([separator.join(['""'] * width), *lines])),
            sep=r"\s+" if spaces else separator,
            header=None,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if not (row := re.search(r"inside string starting at row (\d+)", str(error))):
            raise UserError("it is not a table; save it as CSV") from error
        if preview:  # it may end inside a cell of several lines
            return _read(lines[: min(int(row[1]), len(lines)) - 1], separator, preview)
        raise UserError(f"line {row[1]} opens a quote that never closes; remove it") from error
    cells = np.frompyfunc(str.strip, 1, 1)(frame.to_numpy())
    return Table(np.arange(len(cells)), cells).rows((cells != "").any(axis=1))


def _numeric(row: Cells) -> tuple[int, ...]:
    return tuple(column for column, cell in enumerate(row) if is_number(cell))


def _score(lines: list[str], separator: str) -> tuple[float, bool]:
    """How many rows hold a point, up to half of them; then whether numbers are left whole."""
    if not any('"' in line for line in lines):
        lines = [separator.join(line.split(separator)[:PREVIEW_COLUMNS]) for line in lines]
    try:
        rows = _read(lines, separator, preview=True).cells
    except UserError:
        return 0, False
    # Cut at its commas, "1,5 2,5" leaves "5 2".
    torn = sum(any(TORN.fullmatch(cell) and not is_number(cell) for cell in row) for row in rows)
    share = sum(len(_numeric(row)) >= 2 for row in rows) / max(len(rows), 1)
    return min(share, 0.5), 2 * torn < len(rows)


def _split(table: Table, separator: str) -> tuple[list[str], Table]:
    """The columns' names, which are empty without a header, and the rows of the table itself."""
    lines, cells = table
    numeric = _usual_layout(table.preview())

    def has_number(row: Cells) -> bool:
        return not _is_note(row, numeric) and any(map(is_number, row[numeric]))

    # A number beside a word is a title, such as "Year,2024", unless it touches the points.
    first = next(
        i for i, r in enumerate(cells) if has_number(r) and not any(map(WORD.match, r[numeric]))
    )
    while first and has_number(cells[first - 1]) and lines[first - 1] + 1 == lines[first]:
        first -= 1
    last = next(i for i in reversed(range(len(cells))) if has_number(cells[i]))
    body = table.rows(slice(first, last + 1))
    header = next((row for row in cells[:first][::-1] if all(row[numeric[1:]])), None)
    body = body.rows([not _is_note(row, numeric) for row in body.cells])
    top, below = body.cells[0], body.cells[1:]
    if _is_pandas_header(top, below):
        header, body = np.where(top == "", UNNAMED, ""), body.rows(slice(1, None))
    elif header is None and _is_years(body.preview(), numeric):
        header = top
    if header is not None:
        body = body.rows((body.cells != header).any(axis=1))
    return _names(header, body, separator), body


def _usual_layout(rows: Cells) -> list[int]:
    """The columns in which most rows have their numbers."""
    for is_doubtful in (HASHED.match, COMMENT.match):
        plain = (r for r in rows if not (is_doubtful(_first(r)) or SUMMARY.fullmatch(_first(r))))
        for layout, _ in Counter(map(_numeric, plain)).most_common():
            if len(layout) >= 2:
                return list(layout)
    raise UserError("no row has two numbers; save a CSV with a point on each row")


def _first(row: Cells) -> str:
    return row[0] or next(filter(None, row))


def _is_note(row: Cells, numeric: list[int]) -> bool:
    if not HASHED.match(first := _first(row)):
        return bool(SUMMARY.fullmatch(first))
    # "#1 shop" labels a point, if it stands in a column of text and numbers follow.
    is_label = not COMMENT.match(first) and list(row).index(first) not in numeric
    return not (is_label and any(map(is_number, row[numeric])))


def _is_pandas_header(row: Cells, below: Cells) -> bool:
    """pandas counts unnamed columns from 0. Where all else has decimals, that is no point."""
    last = np.flatnonzero(row != "")[-1]
    cells, counted = list(row[: last + 1]), [str(i) for i in range(last + 1)]
    if cells == ["", *counted[:-1]]:
        return all(below[:, 0])
    return last > 0 and cells == counted and all("." in cell for cell in below[:, last])


def _is_years(rows: Cells, numeric: list[int]) -> bool:
    """Whether the first row is a header such as "Country,2019,2020"."""
    years = [all(map(YEAR.fullmatch, row[numeric])) for row in rows]
    is_labelled = numeric[0] > 0 or any(np.delete(rows[0], numeric))
    return is_labelled and years[0] and not any(years[1:])


def _names(header: Cells | None, body: Table, separator: str) -> list[str]:
    if header is None:
        return [""] * body.cells.shape[1]
    names = [str(cell) for cell in header]
    if separator == " " and names[0] == "#" and not any(body.cells[:, -1]):
        return [*names[1:], ""]
    # numpy.savetxt makes a comment of its header, but in "# of cars" the sign is a word.
    return [re.sub(r"^# (?=\S+$)", "", names[0]), *names[1:]]


def _guess_columns(names: list[str], body: Table) -> list[int]:
    preview, count = body.preview(), len(body.lines)
    counts = Counter(column for row in preview for column in _numeric(row))
    found = sorted(column for column, numbers in counts.items() if 2 * numbers >= len(preview))
    numeric = [column for column in found if not _is_index(names, body, column)]
    if len(numeric) > 2:
        first = body.cells[:, numeric[0]].tolist()
        if any(first == [str(i + start) for i in range(count)] for start in (0, 1)):
            numeric = numeric[1:]  # row numbers
    if len(numeric) == 1 and len(found) > 1:
        raise UserError(
            "it has row numbers and just one column of values; add a second, "
            f"or set columns to {found[-2] + 1},{found[-1] + 1} if the row numbers are x"
        )
    if len(numeric) != 2:
        raise UserError(
            f"it has numbers in the columns {_listing(names, numeric)}; "
            "set columns to the two that you want, with a comma between them"
        )
    # As when one row has a decimal comma in a comma-separated file.
    unnamed = [column for column in range(numeric[-1] + 1, len(names)) if not names[column]]
    for row, column in np.argwhere(body.cells[:, unnamed] != ""):
        if is_number(body.cells[row, unnamed[column]]):
            raise UserError(
                f"line {body.lines[row]} has an extra number; remove it, or set columns"
            )
    swapped = [names[column].lstrip("# ").casefold() for column in numeric] == ["y", "x"]
    return numeric[::-1] if swapped else numeric


def _is_index(names: list[str], body: Table, column: int) -> bool:
    """As pandas and R save it: whole numbers, in a first column that the header leaves unnamed."""
    unnamed = names[column].startswith(UNNAMED) or (column == 0 and not names[0] and any(names))
    return unnamed and all(map(str.isdigit, body.cells[:, column]))


def _listing(names: list[str], columns: range | list[int]) -> str:
    shown = ", ".join(repr(names[i]) if names[i] else str(i + 1) for i in columns[:12])
    return shown + (", ..." if len(columns) > 12 else "")
