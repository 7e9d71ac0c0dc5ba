"""What kind of character each byte of a UTF-8 text belongs to.

Python's Unicode database is the source. Reading all of it would take a second, so the table
is filled in pages of 256 characters, as texts turn out to need them.
"""

import unicodedata

import numpy as np

from briskit._runtime.compile import kernel

# A MARK extends the character before it: a combining mark, or any but a character's first byte.
_UNKNOWN, OTHER, MARK, EMOJI, LETTER, UNSPACED = range(6)

_UNSPACED_SCRIPTS = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x3005, 0x312F),  # iteration marks, kana, bopomofo
    (0x31A0, 0xA48F),  # more of those, Han, Yi
    (0xF900, 0xFAFF),  # Han, compatibility forms
    (0xFF66, 0xFF9F),  # half-width kana
    (0x20000, 0x3FFFF),  # rare Han
)
_EMOJI_BLOCKS = (0x2600, 0x27BF), (0x2B50, 0x2B55), (0x1F300, 0x1FAFF)
_PAGE = 256
_kinds = np.zeros(0x110000, np.uint8)


def _kind_of(code: int) -> int:
    category = unicodedata.category(chr(code))
    if category[0] == "M":
        return MARK
    if category[0] in "LN" or code == ord("_"):  # what \w matches
        unspaced = category != "Nd" and any(a <= code <= b for a, b in _UNSPACED_SCRIPTS)
        return UNSPACED if unspaced else LETTER
    pictured = category in ("So", "Cn") and any(a <= code <= b for a, b in _EMOJI_BLOCKS)
    return EMOJI if pictured else OTHER


def _fill(page: int) -> None:
    codes = range(page * _PAGE, (page + 1) * _PAGE)
    _kinds[codes.start : codes.stop] = [_kind_of(code) for code in codes]


_fill(0)


@kernel
def _look_up(text: np.ndarray, table: np.ndarray, kinds: np.ndarray, missing: np.ndarray) -> bool:
    complete = True
    for at in range(len(text)):
        byte = text[at]
        if byte < 0x80:
            kinds[at] = table[byte]
        elif byte < 0xC0:
            kinds[at] = MARK
        else:
            following = 1 + (byte >= 0xE0) + (byte >= 0xF0)
            code = np.int64(byte) & (0x3F >> following)
            for i in range(following):
                code = code << 6 | np.int64(text[at + 1 + i]) & 0x3F
            kinds[at] = table[code]
            if kinds[at] == _UNKNOWN:
                missing[code // _PAGE], complete = True, False
    return complete


def kinds_of(text: np.ndarray) -> np.ndarray:
    """The kind of each byte of a text, which must be well-formed."""
    kinds, missing = np.empty_like(text), np.zeros(len(_kinds) // _PAGE, bool)
    while not _look_up(text, _kinds, kinds, missing):
        for page in np.flatnonzero(missing).tolist():
            _fill(page)
    return kinds
