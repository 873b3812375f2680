"""Small least-squares problems that are updated a row at a time, without square roots.

A problem is a sum of weighted squares, d_j (s_j + sum_{k>j} u_jk s_k - z_j)^2. Every update only
adds or divides positive weights, so weights of any size can meet (Gentleman, 1973; Bierman, 1977).
Matrices are Python lists of arrays, so that any axes of those arrays are vectorised.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxtyping import Array


class Square(NamedTuple):
    weight: Array
    rest: list[Any]  # the u_jk, and then z_j, which has a leading axis for the responses


Information = list[Square]


def add_square(squares: Information, weight: Array, row: Sequence[Any]) -> Information:
    """Add weight (row . s - z)^2, where `row` ends with z, and may leave out leading zeros."""
    skipped = len(squares) + 1 - len(row)
    updated = squares[:skipped]
    for old in squares[skipped:]:
        lead, *row = row
        total = old.weight + weight * lead * lead
        inverse = 1 / total
        kept, gain = old.weight * inverse, weight * lead * inverse
        updated.append(
            Square(total, [kept * u + gain * v for u, v in zip(old.rest, row, strict=True)])
        )
        row, weight = [v - lead * u for u, v in zip(old.rest, row, strict=True)], weight * kept
    return updated


def blur(squares: Information, direction: Sequence[Any], variance: Array) -> Information:
    """Put s + e * direction for s, add e^2 / variance, and minimise over e.

    `direction` ends with a 1, and leaves out the zeros after it.
    """
    squares, best = list(squares), [0] * len(squares[len(direction) - 1].rest)
    for j in reversed(range(len(direction))):
        weight, rest = squares[j]
        reach = direction[j] + sum(u * g for u, g in zip(rest, direction[j + 1 :], strict=False))
        kept = 1 / (1 + weight * reach * reach * variance)
        squares[j] = Square(weight * kept, [u + reach * e for u, e in zip(rest, best, strict=True)])
        gain = variance * reach * weight * kept
        best = [kept * e - gain * u for u, e in zip([1, *rest], [0, *best], strict=True)]
        variance = variance * kept
    return squares


def back_substitute(squares: Information, right: Sequence[Array]) -> list[Array]:
    """The s that makes each square's linear part equal to `right`."""
    solution: list[Array] = []
    for square, value in zip(squares[::-1], right[::-1], strict=True):
        solution.insert(0, value - sum(u * s for u, s in zip(square.rest, solution, strict=False)))
    return solution


def minimiser(squares: Information) -> list[Array]:
    return back_substitute(squares, [square.rest[-1] for square in squares])


def first_covariances(squares: Information) -> list[Array]:
    """The first column of the inverse of the problem's normal matrix."""
    loads: list[Any] = [1]
    for k in range(1, len(squares)):
        loads.append(-sum(squares[j].rest[k - j - 1] * load for j, load in enumerate(loads)))
    return back_substitute(squares, [v / s.weight for v, s in zip(loads, squares, strict=True)])


def pull(squares: Information, s: Sequence[Array]) -> list[Array]:
    """Minus half the gradient of the sum of squares at s."""
    forces: list[Any] = [0] * len(s)
    for j, (weight, rest) in enumerate(squares):
        row = [1, *rest[:-1]]
        force = weight * (rest[-1] - sum(u * value for u, value in zip(row, s[j:], strict=True)))
        forces[j:] = [total + u * force for total, u in zip(forces[j:], row, strict=True)]
    return forces
