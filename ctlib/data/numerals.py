"""Numbers as spreadsheets write them: ``1,234.5``, ``1.234,5``, ``(12)``, ``$3`` or ``4%``."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlib.errors import UserError

# A typographic minus, and the spaces and apostrophes that group thousands.
PLAIN = str.maketrans("\u2212\u00a0\u202f\u2019'", "-    ", "$€£¥")


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{2,3}})*[{group} ]\d{{3}})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
ORDINARY = re.compile(r"[+-]?\d{1,99}(\.\d*)?([eE][+-]?\d\d?)?")  # and surely finite
TO_PYTHON = {".": str.maketrans("", "", ", "), ",": str.maketrans(",", ".", ". ")}


def is_number(cell: str) -> bool:
    return bool(cell) and not (math.isnan(_parse(cell, ".")) and math.isnan(_parse(cell, ",")))


def parse_numbers(
    cells: NDArray[Any], lines: NDArray[np.intp], separator: str
) -> NDArray[np.float64]:
    """The values of rows of text, which share one decimal mark."""
    texts = cells.ravel().tolist()
    marks = ".," if separator == ";" or any("," in text for text in texts) else "."
    readings = np.array([[_parse(text, mark) for text in texts] for mark in marks])
    unread = np.isnan(readings)
    best = unread.sum(axis=1).argmin()
    for i in np.flatnonzero(unread[best]):
        cell, line = texts[i], lines[i // cells.shape[1]]
        found = f"{cell[:40]!r} is not a number like the others" if cell else "a value is missing"
        raise UserError(f"on line {line} {found}; correct it or delete the row")
    for i in () if unread.any() else np.flatnonzero(readings[0] != readings[-1]):
        raise UserError(
            f"on line {lines[i // cells.shape[1]]} {texts[i]!r} could be {readings[0, i]:g} or "
            f"{readings[-1, i]:g}; save the numbers without thousands separators, "
            "and with two or four decimals"
        )
    return readings[best].reshape(cells.shape).copy()


def _parse(cell: str, mark: str) -> float:
    """NaN stands for no number."""
    if mark == "." and ORDINARY.fullmatch(cell):
        return float(cell)
    text, divisor = cell.translate(PLAIN).strip(), 1
    if text.startswith("(") and text.endswith(")"):
        text, divisor = text[1:-1].strip(), -1
    if text.endswith("%"):
        text, divisor = text[:-1].strip(), 100 * divisor
    if not PATTERNS[mark].fullmatch(text):
        return math.nan
    value = float(text.translate(TO_PYTHON[mark])) / divisor
    return value if math.isfinite(value) else math.nan
