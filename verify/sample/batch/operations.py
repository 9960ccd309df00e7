"""The operators and reductions of terms on arrays, and the measure of their work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from verify.core.terms.terms import (
    BinderKind,
    Operator,
    Var,
)
from verify.sample.batch.solvers import Array

TOLERANCE = 1e-9  # absolute, for comparisons
OPERATION_COST = 4000  # the interpreter's overhead for one array operation, in array elements


def _compare_equal(left: Array, right: Array) -> Any:
    return np.abs(left - right) <= TOLERANCE if left.dtype.kind == "f" else left == right


OPERATIONS: Mapping[Operator, Callable[..., Array]] = {
    Operator.ADD: np.add,
    Operator.SUB: np.subtract,
    Operator.MUL: np.multiply,
    Operator.DIV: np.divide,
    Operator.POW: np.power,
    Operator.MAX: np.maximum,
    Operator.MIN: np.minimum,
    Operator.NEG: np.negative,
    Operator.ABS: np.abs,
    Operator.CEIL: lambda x: np.ceil(x - TOLERANCE),
    Operator.FLOOR: lambda x: np.floor(x + TOLERANCE),
    Operator.EXP: np.exp,
    Operator.LN: np.log,
    Operator.SQRT: lambda x: np.sqrt(np.where(x > -TOLERANCE, np.abs(x), x)),
    Operator.INDEX: lambda x: x.astype(float),
    Operator.EQ: _compare_equal,
    Operator.LE: lambda x, y: x <= y + TOLERANCE,
    Operator.LT: lambda x, y: x < y - TOLERANCE,
    Operator.NOT: np.logical_not,
    Operator.AND: lambda *xs: reduce(np.logical_and, xs),
    Operator.OR: lambda *xs: reduce(np.logical_or, xs),
    Operator.IMPLIES: lambda x, y: ~x | y,
    Operator.ITE: np.where,
}
_REDUCTIONS: Mapping[BinderKind, tuple[np.ufunc, float]] = {
    BinderKind.FORALL: (np.logical_and, True),
    BinderKind.EXISTS: (np.logical_or, False),
    BinderKind.SUM: (np.add, 0.0),
    BinderKind.MAX: (np.maximum, -np.inf),
    BinderKind.MIN: (np.minimum, np.inf),
}


@dataclass
class WorkCounter:
    """A deterministic measure of CPU time, in array elements processed."""

    total: int = 0


class Scope(NamedTuple):
    """The values of the bound variables, and the shape to which they broadcast."""

    values: Mapping[Var, Array]
    shape: tuple[int, ...]


@cache
def get_indices(size: int, trailing_axis_count: int) -> Array:
    return np.arange(size).reshape(size, *[1] * trailing_axis_count)


def to_float(number: Any) -> float:
    """Convert a rational, saturating instead of overflowing."""
    return float(max(-(10**300), min(number, 10**300)))


def reduce_first_axis(kind: BinderKind, body: Array, mask: Array | None, scope: Scope) -> Array:
    """Reduce `body` over the innermost variable of `scope`, at the elements where `mask` is true."""
    function, identity = _REDUCTIONS[kind]
    if mask is not None:
        body = np.where(mask, body, identity)
    result: Array = function.reduce(expand_first_axis(body, scope), axis=0)
    return result


def broadcast_array(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def expand_first_axis(array: Array, scope: Scope) -> Array:
    if array.ndim == len(scope.shape) and len(array) == scope.shape[0]:
        return array
    return np.broadcast_to(array, (scope.shape[0], *((1,) * len(scope.shape) + array.shape)[1 - len(scope.shape) :]))
