"""`exp`, `log` and `log1p` for kernels, in a form that the compiler can vectorise.

A call to the C library stops a loop from using SIMD. These are a few multiply-adds and bit
shifts with no branch, accurate to 2 or 3 units in the last place. Each works in the precision of
its argument, float32 or float64. Called from Python, they are NumPy's.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

_OPTIONS = {"forceinline": True, "fastmath": False, "error_model": "numpy", "_nrt": False}

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058277e-4


def exp(x: Any) -> Any:
    """e**x. It is 0 below -708 and infinite above 709; in float32, below -87 and above 88."""
    return np.exp(x)


def log(x: Any) -> Any:
    """The natural logarithm of a positive, normal number. Zero, infinity and NaN work too."""
    return np.log(x)


def log1p(x: Any) -> Any:
    """log(1 + x) for a finite x > -1, accurate near zero."""
    return np.log1p(x)


def _limits(real: Any) -> Any:
    return np.finfo(np.float32 if real == types.float32 else np.float64)


def _polynomial(coefficients: list[float]) -> Any:
    """Horner's rule, written out in full. The coefficients start at the constant term."""

    @intrinsic
    def evaluate(typing: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            total, *rest = (context.get_constant(x, value) for value in reversed(coefficients))
            for coefficient in rest:
                product = builder.fmul(total, arguments[0], flags=["contract"])
                total = builder.fadd(product, coefficient, flags=["contract"])
            return total

        return x(x), emit

    return evaluate


@intrinsic
def _low_bits_as_exponent(typing: Any, x: Any) -> Any:
    """The power of two whose exponent field is the lowest bits of x."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(x.bitwidth))
        return builder.bitcast(builder.shl(bits, bits.type(_limits(x).nmant)), arguments[0].type)

    return x(x), emit


@intrinsic
def _split(typing: Any, x: Any) -> Any:
    """(m, e) such that x = m * 2**e, with m between sqrt(1/2) and sqrt(2)."""
    limits = _limits(x)
    lowest = int(limits.dtype.type(math.sqrt(0.5)).view(f"i{x.bitwidth // 8}"))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, whole = arguments[0].type, ir.IntType(x.bitwidth)
        bits = builder.bitcast(arguments[0], whole)
        exponent = builder.ashr(builder.sub(bits, whole(lowest)), whole(limits.nmant))
        mantissa = builder.sub(bits, builder.shl(exponent, whole(limits.nmant)))
        narrow = builder.trunc(exponent, ir.IntType(32))  # AVX2 converts no wider integer
        parts = builder.bitcast(mantissa, real), builder.sitofp(narrow, real)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(x, 2)(x), emit


@overload(exp, jit_options=_OPTIONS, strict=False)
def _compile_exp(x: Any) -> Any:
    limits = _limits(x)
    real = limits.dtype.type
    taylor = _polynomial([1 / math.factorial(k) for k in range(8 if limits.bits == 32 else 14)])
    low, high = real(math.ceil(math.log(limits.tiny))), real(math.floor(math.log(limits.max)))
    # Adding this rounds to a whole number, which lands, with the exponent's bias, in the low bits.
    rounder = real(1.5 * 2.0**limits.nmant + limits.maxexp - 1)

    def exp(x: Any) -> Any:
        # e**x = 2**n * e**r, where r = x - n ln 2 is small enough for a short series.
        rounded = real(x) * real(1 / math.log(2)) + rounder
        n = rounded - rounder
        r = real(x) - n * real(_LN2_HIGH) - n * real(_LN2_LOW)
        result = taylor(r) * _low_bits_as_exponent(rounded)
        result = real(0) if x < low else result
        return real(math.inf) if x > high else result

    return exp


@overload(log, jit_options=_OPTIONS, strict=False)
def _compile_log(x: Any) -> Any:
    real = _limits(x).dtype.type
    series = _polynomial([2 / (2 * k + 1) for k in range(5 if real is np.float32 else 11)])

    def log(x: Any) -> Any:
        # log m = 2 atanh(s) = 2 (s + s**3 / 3 + ...), where s = (m - 1) / (m + 1) is under 0.18.
        m, e = _split(real(x))
        s = (m - real(1)) / (m + real(1))
        result = e * real(_LN2_HIGH) + (s * series(s * s) + e * real(_LN2_LOW))
        result = result if x < math.inf else real(x)
        result = real(math.nan) if x < 0 else result
        return real(-math.inf) if x == 0 else result

    return log


@overload(log1p, jit_options=_OPTIONS, strict=False)
def _compile_log1p(x: Any) -> Any:
    real = _limits(x).dtype.type

    def log1p(x: Any) -> Any:
        rounded = real(1) + real(x)
        return log(rounded) + (real(x) - (rounded - real(1))) / rounded  # what rounding lost

    return log1p
