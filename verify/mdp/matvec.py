"""A sparse matrix times a vector. This is the only module that calls SciPy's sparse kernels directly.

SciPy's public product allocates its result and takes whole matrices. The kernels accumulate into a given array over a
range of rows, which a Gauss-Seidel sweep needs, and skip several microseconds of dispatch per call.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array
lazy from scipy.sparse._sparsetools import (
    coo_matvec,
    coo_tocsr,
    csr_diagonal,
    csr_eliminate_zeros,
    csr_matvec,
    csr_minus_csr,
    csr_row_index,
    csr_scale_rows,
    csr_tocsc,
    csr_todense,
    expandptr,
)

from verify.mdp.integer_arrays import Floats, Indices, Integers, Mask, compute_segment_ids, get_max_magnitude

type Scatter = Callable[[Floats, Floats], None]  # of a vector and an output, which may be one array
MIN_SPARSE_MATVEC_SIZE = 100  # state count up to which NumPy is as fast as SciPy, which then need not be imported
MIN_KERNEL_ENTRIES = 3000  # likewise for a few passes over the entries
_BATCH_SIZE = 2**16  # entries
_MIN_EXPANDED_SEGMENTS = 2000  # with fewer, SciPy may not be imported yet


class Matvec(Protocol):
    def __call__(self, values: NDArray[Any], output: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return a matrix times `values`. With an `output`, add the product to that in place, and return it."""


class SparseRows(NamedTuple):
    """Compressed sparse rows. The kernels check no bounds, and copy `offsets` and `columns` if their dtypes differ."""

    offsets: Integers
    columns: Integers
    weights: NDArray[Any]

    @staticmethod
    def from_array(array: csr_array) -> SparseRows:
        return SparseRows(array.indptr, array.indices, array.data)

    def to_array(self) -> csr_array:
        """The matrix must be square."""
        return csr_array(self[::-1], (size := len(self.offsets) - 1, size))

    def to_entries(self) -> SparseEntries:
        """The offsets must start at 0. The result shares the columns and weights."""
        expandptr(len(self.offsets) - 1, self.offsets, rows := np.empty(len(self.columns), self.offsets.dtype))
        return SparseEntries(rows, self.columns, self.weights)

    def get_diagonal(self) -> NDArray[Any]:
        """The matrix must be square. Repeated entries add up."""
        diagonal = np.empty(size := len(self.offsets) - 1, self.weights.dtype)
        csr_diagonal(0, size, size, *self, diagonal)
        return diagonal

    def add_product(self, vector: NDArray[Any], output: NDArray[Any], first_row: int = 0) -> NDArray[Any]:
        """Add the products of `vector` with consecutive rows to `output`, and return it.

        Rows are processed in increasing order, so if `output` is a view of `vector`, each sees the earlier results.
        """
        offsets = self.offsets[first_row : first_row + len(output) + 1]
        csr_matvec(len(offsets) - 1, len(vector), offsets, self.columns, self.weights, vector, output)
        return output

    def scale_rows(self, factors: NDArray[Any]) -> None:
        """Multiply each row by its factor, in place."""
        csr_scale_rows(len(factors), 0, *self, factors)

    def remove_zeros(self) -> SparseRows:
        """Remove the entries of weight 0, in place, and return the shortened views."""
        csr_eliminate_zeros(len(self.offsets) - 1, 0, *self)
        return self._replace(columns=self.columns[: self.offsets[-1]], weights=self.weights[: self.offsets[-1]])

    def sum_marked_weights(self, is_marked: Mask) -> Floats:
        """Per row, sum the weights of the marked entries."""
        marks = self._replace(columns=is_marked.astype(self.offsets.dtype))
        return marks.add_product(np.array([0.0, 1.0]), np.zeros(len(self.offsets) - 1))

    def find_differing_rows(self, other: SparseRows) -> Mask:
        """Compare with as many `other` rows of the same dtypes. Repeated entries add up, and need not be sorted."""
        row_count, entry_count = len(self.offsets) - 1, len(self.columns) + len(other.columns)
        column_count = max(get_max_magnitude(self.columns), get_max_magnitude(other.columns)) + 1
        offsets = np.empty_like(self.offsets)
        columns, weights = np.empty(entry_count, self.columns.dtype), np.empty(entry_count, self.weights.dtype)
        csr_minus_csr(row_count, column_count, *self, *other, offsets, columns, weights)  # which stores no zero
        return offsets[1:] > offsets[:-1]

    def to_dense(self, column_count: int) -> NDArray[Any]:
        """Repeated entries add up. Every column index must be below `column_count`."""
        dense = np.zeros((len(self.offsets) - 1, column_count), self.weights.dtype)
        csr_todense(len(dense), column_count, *self, dense)
        return dense

    def slice_rows(self, start: int, stop: int) -> SparseRows:
        """Return the rows from `start` to `stop`, whose columns and weights are views."""
        offsets = self.offsets[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        return SparseRows(offsets - offsets[0], self.columns[entries], self.weights[entries])

    def select_rows(self, rows: Indices) -> SparseRows:
        offsets = np.zeros(len(rows) + 1, dtype=self.offsets.dtype)
        np.cumsum(self.offsets[1:].take(rows) - self.offsets.take(rows), out=offsets[1:], dtype=offsets.dtype)
        columns, weights = np.empty(offsets[-1], self.columns.dtype), np.empty(offsets[-1], self.weights.dtype)
        csr_row_index(len(rows), rows.astype(offsets.dtype, copy=False), *self, columns, weights)
        return SparseRows(offsets, columns, weights)


class SparseEntries(NamedTuple):
    """A sparse matrix's entries, in any order."""

    rows: Integers
    columns: Integers
    weights: NDArray[Any]

    def select_entries(self, is_selected: Mask) -> SparseEntries:
        indices = is_selected.nonzero()[0]
        return SparseEntries(*(column.take(indices) for column in self))

    def to_rows(self, size: int) -> SparseRows:
        """Sort the entries of a square matrix by row, stably."""
        offsets, columns, weights = np.empty(size + 1, self.rows.dtype), *map(np.empty_like, self[::2])
        entries = self.rows, self.columns.astype(self.rows.dtype, copy=False), self.weights
        coo_tocsr(size, size, len(weights), *entries, offsets, columns, weights)
        return SparseRows(offsets, columns, weights)


def split_into_batches(offsets: Integers, batch_size: int = 0) -> list[tuple[int, int]]:
    """Return consecutive ranges of the nonempty rows at `offsets`, whose temporaries fit in the processor's cache."""
    entries = np.arange(0, offsets[-1], batch_size or _BATCH_SIZE, dtype=offsets.dtype)
    starts = dict.fromkeys((offsets.searchsorted(entries, side="right") - 1).tolist())
    return list(pairwise([*starts, len(offsets) - 1]))


def expand_offsets(offsets: Indices) -> Indices:
    """`compute_segment_ids` of `offsets` from 0, in under half the time if the segments are many and short."""
    if len(offsets) < _MIN_EXPANDED_SEGMENTS:
        return compute_segment_ids(offsets)
    expandptr(len(offsets) - 1, offsets, segment_ids := np.empty(offsets[-1], offsets.dtype))
    return segment_ids


def transpose_pattern(offsets: Integers, columns: Integers, spare_count: int) -> tuple[Integers, Integers]:
    """Return the offsets and columns of a square matrix's transpose, with one more row of `spare_count` entries."""
    size = len(offsets) - 1
    dtype: Any = np.int32 if len(columns) + spare_count < 2**31 else np.int64
    new_offsets, new_columns = np.empty(size + 2, dtype), np.empty(len(columns) + spare_count, dtype)
    unused_data = np.zeros(len(columns), np.int8)
    pattern = offsets.astype(dtype, copy=False), columns.astype(dtype, copy=False)
    csr_tocsc(size, size, *pattern, unused_data, new_offsets, new_columns, unused_data)
    new_offsets[-1] = len(new_columns)
    return new_offsets, new_columns


def accumulate_along_edges(nodes: Integers, parents: Integers, values: Indices) -> None:
    """For each of `nodes` in turn, add its parent's entry of `values` to its own."""
    coo_matvec(len(nodes), nodes, parents, np.ones(len(nodes), values.dtype), values, values)


def build_matvec(row_offsets: Indices, target: Indices, weight: NDArray[Any], size: int) -> Matvec:
    """The map from a value per state to each row's sum of weight * value[target]. No row is empty."""
    if size <= MIN_SPARSE_MATVEC_SIZE or weight.dtype == object:
        starts = row_offsets[:-1]
        return wrap_product(lambda values: np.add.reduceat(values.take(target) * weight, starts))
    row_count, dtype = len(row_offsets) - 1, weight.dtype

    def add_product(values: NDArray[Any], output: NDArray[Any] | None = None) -> NDArray[Any]:
        output = np.zeros(row_count, dtype) if output is None else output
        csr_matvec(row_count, size, row_offsets, target, weight, values, output)
        return output

    return add_product


def build_scatter(rows: Integers, columns: Integers, weights: Floats) -> Scatter:
    """For each entry in turn, the result adds weight * vector[column] to output[row]."""
    return partial(coo_matvec, len(rows), rows, columns, weights)


def wrap_product(multiply: Callable[[NDArray[Any]], NDArray[Any]]) -> Matvec:
    return lambda values, output=None: multiply(values) if output is None else np.add(output, multiply(values), output)


def subtract_identity(rows: SparseRows) -> SparseRows:
    """Return a square matrix minus I."""
    size, offsets = len(rows.offsets) - 1, np.empty_like(rows.offsets)
    diagonal, capacity = np.arange(size + 1, dtype=offsets.dtype), len(rows.columns) + size
    columns, weights = np.empty(capacity, offsets.dtype), np.empty(capacity, rows.weights.dtype)
    csr_minus_csr(size, size, *rows, diagonal, diagonal, np.ones(size, weights.dtype), offsets, columns, weights)
    return SparseRows(offsets, columns[: offsets[-1]], weights[: offsets[-1]])
