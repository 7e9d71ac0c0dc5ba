"""Numbers as people write them: 1.234,5 or $1,234.50 or (12) or 7% or 14:30."""

import contextlib
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Arrow compiles a pattern on every call, and Unicode classes would make that slow.
_CURRENCY = "(?:US|R|A|C|HK|NT)?[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR"
_NUMBER = (
    rf"^(?P<bracket>\()?(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?"
    r" ?(?P<unit>[^ -#&-@][^ -\-0-@]*[23]?|\+)?(?P<end>[-)]?)$"
)
_CLOCK = r"^(?P<hours>\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?$"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_BARE = r"^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?$"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d?\d?\.\d{3}$"
_MULTIPLIERS = {"k", "m", "b", "mn", "bn", "万", "亿"}


def _written_with(mark: str) -> str:
    """A pattern for digits with this decimal mark, and the other mark between thousands."""
    other = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}]\d\d)*(?:[{other}' ]\d{{3}})+"
    return rf"^(?:{grouped}|\d*)(?:[{mark}]\d*)?$"


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _floats(text: pa.Array) -> np.ndarray:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _parts(text: pa.Array) -> pa.StructArray:
    text = pc.utf8_normalize(text, "NFKC")
    for fancy, plain in (("[\u2212\u2013]", "-"), ("\u2019", "'"), ('^"|"$', "")):
        text = pc.replace_substring_regex(text, fancy, plain)
    return pc.extract_regex(text, _NUMBER)


def plain_numbers(text: pa.Array) -> tuple[np.ndarray, str | None] | None:
    """The values and the proved mark of cells that leave no doubt: bare, and not zero-padded."""
    if not pc.all(pc.match_substring_regex(text, _BARE)).as_py():
        return None
    if not pc.any(pc.match_substring(text, ".")).as_py():
        return _floats(text), None
    is_doubtful = pc.all(pc.match_substring_regex(text, rf"{_MAYBE_THOUSANDS}|^[^.]*$")).as_py()
    return None if is_doubtful else (_floats(text), ".")


def share_of_numbers(text: pa.Array) -> float:
    """The share of cells, none of them null, that have the shape of a number or a time of day."""
    if (plain := _matches(text, _PLAIN)).all() or not _matches(text, "[0-9０-９]").any():
        return float(plain.any())
    digits = pc.struct_field(_parts(text), "digits")
    shaped = _matches(digits, f"{_written_with('.')}|{_written_with(',')}") | _matches(text, _CLOCK)
    return float(shaped.mean())


def decimal_marks(text: pa.Array) -> set[str]:
    """The decimal marks that some cell proves: 1,5 proves the comma, and 1,500 proves neither."""
    if _matches(text, _PLAIN).all():
        proves = _matches(text, r"\.") & ~_matches(text, _MAYBE_THOUSANDS)
        return {"."} if proves.any() else set()
    digits = pc.struct_field(_parts(text), "digits")
    point, comma = _matches(digits, _written_with(".")), _matches(digits, _written_with(","))
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _units(parts: pa.StructArray) -> pa.Array:
    symbols = [pc.struct_field(parts, name) for name in ("currency", "unit")]
    return pc.utf8_lower(pc.binary_join_element_wise(*symbols, pa.scalar("", symbols[0].type)))


def _commonest_unit(units: pa.Array) -> str:
    counts = {row["values"]: row["counts"] for row in pc.value_counts(units).to_pylist()}
    usual = max(filter(None, counts), key=counts.__getitem__, default="")
    return "" if _is_multiplier(usual) and counts.get("", 0) > counts[usual] else usual


def _is_multiplier(unit: str) -> bool:
    return unit.lstrip("$€£¥") in _MULTIPLIERS


def usual_unit(text: pa.Array) -> str:
    """The currency or unit that a column's numbers are written with, if any."""
    return "" if _matches(text, _PLAIN).all() else _commonest_unit(_units(_parts(text)))


def _has_unit(parts: pa.StructArray, unit: str) -> np.ndarray:
    """Whether each cell has the column's unit, or none: 5 kg and 5 g do not compare."""
    units = _units(parts)
    unit = unit or _commonest_unit(units)
    accepted = [unit] if _is_multiplier(unit) else [unit, ""]  # 900 beside 1.2k is another scale
    return pc.is_in(units, pa.array(accepted, units.type)).to_numpy(zero_copy_only=False)


def read_numbers(
    text: pa.Array, decimal_mark: Callable[[set[str], str], str], unit: str = ""
) -> np.ndarray:
    """The cells' values; NaN where a cell is null or no number. Percentages become fractions.

    `decimal_mark` decides cells that read both ways, from the marks that the column proves and
    an example. Cells must have `unit` or, if that is empty, the commonest one.
    """
    first = text.slice(0, 1000).drop_null()
    if _matches(first, _PLAIN).all():  # the usual case needs no more than a cast
        with contextlib.suppress(pa.ArrowInvalid):
            values = _floats(text)
            if decimal_marks(first) or not pc.any(pc.match_substring(text, ".")).as_py():
                return values
    cells = text.dictionary_encode()
    values = np.append(_read_distinct(cells.dictionary, decimal_mark, unit), np.nan)
    return values[cells.indices.fill_null(-1).to_numpy()]


def _read_distinct(
    text: pa.Array, decimal_mark: Callable[[set[str], str], str], unit: str
) -> np.ndarray:
    parts = _parts(text)
    digits, exponent, ending = (pc.struct_field(parts, n) for n in ("digits", "exponent", "unit"))
    point, comma = _matches(digits, _written_with(".")), _matches(digits, _written_with(","))
    if (both := point & comma & _matches(digits, r"[.,]\d")).any():
        example = text[int(both.argmax())].as_py()
        point[both] = decimal_mark(decimal_marks(text), example) == "."
    with_point = pc.replace_substring_regex(digits, "[,' ]", "")
    with_comma = pc.replace_substring(pc.replace_substring_regex(digits, "[.' ]", ""), ",", ".")
    plain = pc.if_else(point, with_point, with_comma)
    plain = pc.binary_join_element_wise(plain, exponent, pa.scalar("", plain.type))
    values = _floats(pc.if_else((point | comma) & _has_unit(parts, unit), plain, None))

    for name in ("bracket", "sign", "inner"):
        negative = _matches(pc.struct_field(parts, name), "[-(]")
        values[negative] = -abs(values[negative])
    values[_matches(pc.struct_field(parts, "end"), "-")] *= -1
    values[_matches(ending, "%")] /= 100

    if (is_clock := _matches(text, _CLOCK)).any():
        clock = pc.extract_regex(text.filter(is_clock), _CLOCK).flatten()
        hours, minutes, seconds = (_floats(pc.utf8_lpad(part, 2, "0")) for part in clock)
        values[is_clock] = hours + minutes / 60 + seconds / 3600
    return values
