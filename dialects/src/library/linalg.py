"""Small matrices. Each function is given a square copy of its own.

No index depends on the values, so a matrix of known size can stay in registers.
"""

import math

import numpy as np


def norm(vector, order):
    found = math.inf if order == -math.inf else 0.0
    for item in vector:
        size = np.float64(abs(item * 1.0))
        if order == math.inf:
            found = np.maximum(found, size)
        elif order == -math.inf:
            found = np.minimum(found, size)
        elif order == 0:
            found += size != 0
        else:
            found += size if order == 1 else size**order
    return found if order == 0 or order == 1 or math.isinf(order) else found ** (1 / order)


def exchange_if(is_wanted, matrix, first, second):
    for column in range(matrix.shape[1]):
        upper, lower = matrix[first, column], matrix[second, column]
        matrix[first, column] = lower if is_wanted else upper
        matrix[second, column] = upper if is_wanted else lower


def eliminate(matrix, sides):
    """Makes the matrix upper triangular, with partial pivoting. Says whether the rows' permutation is odd."""
    size, is_odd = len(matrix), False
    for k in range(size):
        for row in range(k + 1, size):
            is_larger = abs(matrix[row, k]) > abs(matrix[k, k])
            is_odd ^= is_larger
            exchange_if(is_larger, matrix, k, row)
            exchange_if(is_larger, sides, k, row)
        if matrix[k, k] != 0:
            for row in range(k + 1, size):
                factor = matrix[row, k] / matrix[k, k]
                for column in range(k + 1, size):
                    matrix[row, column] -= factor * matrix[k, column]
                for column in range(sides.shape[1]):
                    sides[row, column] -= factor * sides[k, column]
    return is_odd


def solve_in_place(matrix, sides):
    eliminate(matrix, sides)
    size = len(matrix)
    for back in range(size):
        row = size - 1 - back
        if matrix[row, row] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for column in range(sides.shape[1]):
            rest = sides[row, column]
            for k in range(row + 1, size):
                rest -= matrix[row, k] * sides[k, column]
            sides[row, column] = rest / matrix[row, row]


def cofactor(m, i, j):
    """Of a 3 by 3 matrix."""
    a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
    return m[a, c] * m[b, d] - m[a, d] * m[b, c]


def expanded(m):
    """The determinant of a 3 by 3 matrix by cofactors, and whether it is far enough from singular to trust those."""
    found = m[0, 0] * cofactor(m, 0, 0) + m[0, 1] * cofactor(m, 0, 1) + m[0, 2] * cofactor(m, 0, 2)
    real = type(found.real)
    squares = real(0)
    for row in range(3):
        for column in range(3):
            squares += abs(m[row, column]) * abs(m[row, column])
    return found, abs(found) * abs(found) > real(1e-5) * squares * squares * squares


def det(matrix):
    if len(matrix) == 3:
        found, is_accurate = expanded(matrix)
        if is_accurate:
            return found
    found = matrix.dtype.type(-1 if eliminate(matrix, matrix[:, :0]) else 1)
    for k in range(len(matrix)):
        found *= matrix[k, k]
    return found


def inv(matrix):
    """A matrix, and the factor that makes the inverse of it."""
    found, one = np.eye(len(matrix), dtype=matrix.dtype), matrix.dtype.type(1)
    if len(matrix) == 3:
        determinant, is_accurate = expanded(matrix)
        if is_accurate:
            for row in range(3):
                for column in range(3):
                    found[row, column] = cofactor(matrix, column, row)
            return found, one / determinant
    solve_in_place(matrix, found)
    return found, one
