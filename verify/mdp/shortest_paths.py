"""Shortest paths in a large model's graph."""

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import breadth_first_order

from verify.mdp.integer_arrays import Indices, Integers
from verify.mdp.matvec import accumulate_along_edges, transpose_pattern


class GoalDistances:
    """Computes each state's shortest-path distance to a set of goal states."""

    def __init__(self, first_entry: Integers, target: Integers) -> None:
        self.unreachable = root = len(first_entry) - 1  # the state count, which exceeds every path length
        # An extra root node is adjacent to every goal, so one breadth-first search covers all goals.
        offsets, sources = transpose_pattern(first_entry, target, root)
        edges = np.broadcast_to(1.0, len(sources)), sources, offsets
        self._reverse_graph = csr_array(edges, shape=(root + 1, root + 1))

    def compute_distances(self, goals: Indices) -> Indices:
        """`goals` must be distinct."""
        root, graph = self.unreachable, self._reverse_graph
        root_edges = graph.indices[-root:]
        root_edges[: len(goals)], root_edges[len(goals) :] = goals, root
        order, parent = breadth_first_order(graph, root)
        reached, distance = order[1:], np.full(root + 1, root)
        distance[reached], distance[root] = 1, -1
        accumulate_along_edges(reached, parent.take(reached), distance)
        return distance[:root]
