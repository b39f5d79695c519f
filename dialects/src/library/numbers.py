"""Arithmetic that needs loops or branches."""

import math

import numpy as np

EXACT_INTEGERS = 9007199254740992.0
LONGEST_SQUARING = 0x10000


def by_squaring(base, count, one):
    result = one
    while count != 0:
        if count & 1:
            result *= base
        count >>= 1
        base *= base
    return result


def integer_power(base, exponent, one):
    if exponent >= 0:
        return by_squaring(base, exponent, one)
    # The result stays an integer, so it is 1 / base ** -exponent rounded towards zero.
    if base == 0:
        return type(one)(np.iinfo(np.int64).min)
    if base == -1 and exponent & 1:
        return base
    return type(one)(base == 1 or base == -1)


def whole_power(base, exponent, one):
    if exponent > LONGEST_SQUARING or exponent < -LONGEST_SQUARING:
        return type(one)(base ** np.float64(exponent))
    product = by_squaring(base, abs(np.int64(exponent)), one)
    return one / product if exponent < 0 else product


def power_of_integers(base, exponent):
    if 0 <= exponent <= 53:
        product = by_squaring(base, exponent, 1.0)
        if abs(product) <= EXACT_INTEGERS:
            return product
    return math.pow(base, np.float64(exponent))


def modular_product(a, b, modulus):
    if (a | b) >> 32 == 0:
        return a * b % modulus
    product = np.uint64(0)
    while b != 0:
        if b & 1:
            product = (product + a) % modulus
        a = (a + a) % modulus
        b >>= 1
    return product


def modular_power(base, exponent, modulus):
    if modulus == 0 or exponent < 0:
        raise ValueError("pow() needs a modulus that is not 0 and an exponent that is not negative")
    size = np.uint64(abs(modulus))
    factor = np.uint64(base % abs(modulus))
    result = np.uint64(1) % size
    while exponent != 0:
        if exponent & 1:
            result = modular_product(result, factor, size)
        factor = modular_product(factor, factor, size)
        exponent >>= 1
    return np.int64(result) % modulus


def gcd(a, b):
    while b != 0:
        a, b = b, a % b
    return abs(a)


def lcm(a, b):
    return abs(a // gcd(a, b) * b)


def isclose(a, b, relative, absolute):
    if a == b:
        return True
    gap = abs(a - b)
    return math.isfinite(gap) and gap <= max(relative * max(abs(a), abs(b)), absolute)


def sign(x):
    return type(x)(1) if x > 0 else type(x)(-1) if x < 0 else type(x)(0) if x == 0 else x


def truncated_remainder(a, b):
    remainder = a % b
    return remainder - b if remainder != 0 and (a < 0) != (b < 0) else remainder


def round_float(x, digits):
    if not math.isfinite(x) or digits > 330:
        return x
    if digits < -308:
        return 0.0 * x
    if digits < 0:
        scale = by_squaring(10.0, -digits, 1.0)
        return np.rint(x / scale) * scale
    # Powers of ten are exact up to the 22nd, and one factor alone could overflow.
    first, second = by_squaring(10.0, min(digits, 22), 1.0), by_squaring(10.0, max(digits - 22, 0), 1.0)
    scaled = x * second * first
    return x if math.isinf(scaled) else np.rint(scaled) / first / second


def round_integer(number, digits):
    if digits >= 0:
        return number
    if digits < -18:
        return 0
    unit = by_squaring(10, -digits, 1)
    units, rest = divmod(number, unit)
    return (units + (2 * rest + (units & 1) > unit)) * unit


def days_before_month(months):
    """The days from January 1970 to the month so many months later."""
    # Years that start in March have their leap day last.
    year, month = divmod(months + 1970 * 12 - 2, 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719468


def logaddexp(a, b):
    return a + math.log(2) if a == b else np.maximum(a, b) + math.log1p(math.exp(-abs(a - b)))


def logaddexp2(a, b):
    return a + 1 if a == b else np.maximum(a, b) + math.log1p(math.exp2(-abs(a - b))) / math.log(2)


def heaviside(x, at_zero):
    return at_zero if x == 0 else x if x != x else type(x)(x > 0)
