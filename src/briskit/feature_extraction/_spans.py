"""The terms of a batch of documents, as spans of one array of UTF-8."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from briskit._runtime.compile import inlined, kernel

PADDING = 16  # spare bytes after every text, so that kernels can read it eight at a time
SPACE = ord(" ")


class Spans(NamedTuple):
    """Term i is ``text[starts[i]:stops[i]]``. Document d has terms bounds[d] to bounds[d + 1]."""

    text: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    bounds: np.ndarray

    def select(self, chosen: np.ndarray) -> "Spans":
        """The terms at some positions. The bounds hold only if the positions ascend."""
        bounds = chosen.searchsorted(self.bounds)
        return Spans(self.text, self.starts[chosen], self.stops[chosen], bounds)

    def joined(self, separator: int) -> "Spans":
        """The same terms side by side in a new text, each followed by one byte."""
        size = int((self.stops - self.starts).sum()) + len(self.starts)
        text, edges = np.empty(size + PADDING, np.uint8), np.empty(len(self.starts) + 1, np.int64)
        _join(self.text, self.starts, self.stops, separator, text, edges)
        return Spans(text, edges[:-1], edges[1:] - 1, self.bounds)

    def strings(self) -> list[str]:
        text, starts, stops, _ = self.joined(0)
        strings = _decode(text[:-PADDING]).split("\0")
        strings.pop()
        if len(strings) == len(starts):
            return strings
        return [_decode(text[a:b]) for a, b in zip(starts, stops, strict=True)]  # some hold a zero


class Listed(NamedTuple):
    """Terms that users' code made, which may be any hashable objects. See `Spans` for bounds."""

    terms: list[Any]
    bounds: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[Sequence[Any]]) -> "Listed":
        bounds = np.fromiter(accumulate(map(len, documents), initial=0), np.int64)
        return cls(list(chain.from_iterable(documents)), bounds)


def _decode(text: np.ndarray) -> str:
    return str(text.data, "utf-8", "surrogatepass")


def pack(strings: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Strings as one text with a zero after each, and where each starts (and the last ends)."""
    parts = [s.encode("utf-8", "surrogatepass") if type(s) is not bytes else s for s in strings]
    edges = np.fromiter(accumulate(map(len, parts), initial=0), np.int64, len(parts) + 1)
    edges += np.arange(len(edges))
    parts.append(bytes(PADDING))
    return np.frombuffer(bytearray(1).join(parts), np.uint8), edges


def spans_of(terms: Sequence[Any], bounds: np.ndarray | None = None) -> Spans:
    """Strings, or bytes, as spans; by default those of one document."""
    try:  # short strings are quicker to encode together
        text, _ = pack(["\0" + "\0".join(terms)])
        edges = np.flatnonzero(text[:-PADDING] == 0) + 1
    except TypeError:
        if others := [term for term in terms if not isinstance(term, str | bytes)]:
            raise TypeError(f"Tokens must be strings here, not {others[0]!r}.") from None
        edges = np.empty(0, np.int64)
    if len(edges) != len(terms) + 1:
        text, edges = pack(terms)
    bounds = np.array([0, len(terms)]) if bounds is None else bounds
    return Spans(text, edges[:-1], edges[1:] - 1, bounds)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    text = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        for end in (arguments[1], builder.add(arguments[1], arguments[1].type(7))):
            cgutils.do_boundscheck(context, builder, end, text.nitems)
    return builder.bitcast(builder.gep(text.data, [arguments[1]]), ir.IntType(64).as_pointer())


@intrinsic
def read_eight(typing: Any, text: Any, at: Any) -> Any:
    """Eight bytes of a text as a uint64, the first of them lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return types.uint64(text, types.int64), emit


@intrinsic
def _write_eight(typing: Any, text: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(text, types.int64, types.uint64), emit


@inlined
def read_up_to(text: np.ndarray, at: int, count: int) -> np.uint64:
    """`read_eight`, with zeros in place of the bytes past the first `count`."""
    half = np.uint64(4 * min(max(count, 0), 8))  # a single shift by 64 bits is undefined
    return read_eight(text, at) & ~(~np.uint64(0) << half << half)


@inlined
def copy_bytes(source: np.ndarray, start: int, length: int, target: np.ndarray, at: int) -> None:
    """Copy a span, and up to `PADDING` bytes more: most terms then need no loop."""
    _write_eight(target, at, read_eight(source, start))
    _write_eight(target, at + 8, read_eight(source, start + 8))
    done = 16
    while done < length:
        _write_eight(target, at + done, read_eight(source, start + done))
        done += 8


@kernel
def _join(
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    separator: int,
    joined: np.ndarray,
    edges: np.ndarray,
) -> None:
    at = edges[0] = 0
    for i in range(len(starts)):
        length = stops[i] - starts[i]
        copy_bytes(text, starts[i], length, joined, at)
        joined[at + length] = separator
        at += length + 1
        edges[i + 1] = at
