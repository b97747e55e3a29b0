"""Numbers as spreadsheets write them: ``1,234.5``, ``1.234,5``, ``(12)``, ``$3`` or ``4%``."""

import math
import re

from ctlib.errors import UserError

# A typographic minus, and the spaces and apostrophes that group thousands.
PLAIN = str.maketrans("\u2212\u00a0\u202f\u2019'", "-    ", "$€£¥")


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{2,3}})*[{group} ]\d{{3}})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
TO_PYTHON = {".": str.maketrans("", "", ", "), ",": str.maketrans(",", ".", ". ")}


def is_number(cell: str) -> bool:
    return _parse(cell, ".") is not None or _parse(cell, ",") is not None


def parse_numbers(cells: list[tuple[int, str]], separator: str) -> list[float]:
    """The values of ``(line, text)`` cells, which share one decimal mark."""
    could_be_comma = separator == ";" or any("," in cell for _, cell in cells)
    marks = ".," if could_be_comma else "."
    readings = [[_parse(cell, mark) for _, cell in cells] for mark in marks]
    best = min(readings, key=lambda values: values.count(None))
    if None in best:
        line, cell = cells[best.index(None)]
        found = f"{cell[:40]!r} is not a number like the others" if cell else "a value is missing"
        raise UserError(f"on line {line} {found}; correct it or delete the row")
    if None not in readings[0] + readings[-1]:
        for (line, cell), point, comma in zip(cells, readings[0], readings[-1], strict=True):
            if point != comma:
                raise UserError(
                    f"on line {line} {cell!r} could be {point:g} or {comma:g}; save the numbers "
                    "without thousands separators, and with two or four decimals"
                )
    return [value for value in best if value is not None]


def _parse(cell: str, mark: str) -> float | None:
    text, divisor = cell.translate(PLAIN).strip(), 1
    if text.startswith("(") and text.endswith(")"):
        text, divisor = text[1:-1].strip(), -1
    if text.endswith("%"):
        text, divisor = text[:-1].strip(), 100 * divisor
    if not PATTERNS[mark].fullmatch(text):
        return None
    value = float(text.translate(TO_PYTHON[mark])) / divisor
    return value if math.isfinite(value) else None
