"""The cost of a sparse matrix's LU factors, estimated from its pattern."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

_MIN_HUB_DEGREE = 8  # as a multiple of the mean degree


def estimate_factorization_sweeps(matrix: csr_array) -> int:
    """Return about how many products with `matrix` take as long as the dense factors of a separator.

    The separator is the hubs, such as a terminal state, plus the other states' bandwidth in breadth-first order.
    """
    graph = csr_array(matrix + matrix.T)
    degree = np.diff(graph.indptr)
    if (is_hub := degree > _MIN_HUB_DEGREE * degree.mean()).any():
        graph = graph[~is_hub][:, ~is_hub]
    position = np.empty(graph.shape[0], graph.indices.dtype)
    position[reverse_cuthill_mckee(graph, symmetric_mode=True)] = np.arange(len(position))
    steps = position.take(graph.indices) - position.repeat(np.diff(graph.indptr))
    return int(is_hub.sum() + steps.max(initial=0)) ** 3 // len(degree)
