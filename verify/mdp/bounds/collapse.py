"""The reduction of a model at discount 1 to a stochastic shortest path problem."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from verify.core.numbers.rationals import ONE
from verify.mdp.integer_arrays import Indices, compute_segment_ids, find_equal_key_segments, get_segment_lengths
from verify.mdp.linalg.equations import Equations
from verify.mdp.model import Mdp


class CollapsedModel:
    """`mdp` with each maximal zero-reward end component as one state, which may terminate.

    V* is unchanged, and every remaining end component has a negative reward and no positive one, so V* is the only
    solution of Bellman's equations. Below discount 1 that holds already, and nothing is collapsed.
    """

    def __init__(self, mdp: Mdp) -> None:
        """Raises NoValuesError if V* is undefined."""
        self._model = model = mdp.sparse
        self.sparse = model  # once collapsed, a choice's targets may repeat, and a terminal choice's masses are 0
        self.label: Indices | slice = slice(None)  # per state of `mdp`, its state in `sparse`
        self._is_inner = np.zeros(len(model.action), dtype=np.bool_)
        if mdp.discount < 1:
            return
        graph = model.graph
        graph.find_proper_policy(mdp.states)
        inner = graph.find_closed_choices(graph.get_choices_by_reward_sign(0))
        while len(retained := graph.find_intra_component_choices(inner)) < len(inner):
            inner = graph.find_closed_choices(retained)
        self._is_inner[inner] = True
        rows = Equations.from_model(model, ONE).select_rows(np.array(inner))
        edges = np.ones(len(rows.target)), (rows.state[compute_segment_ids(rows.first_entry)], rows.target)
        label = connected_components(csr_array(edges, shape=(model.size,) * 2), directed=False)[1].astype(np.int64)
        # One inner choice of each component becomes its terminal choice.
        retained_mask = ~self._is_inner
        retained_mask[np.array(inner)[np.unique(label[rows.state], return_index=True)[1]]] = True
        choices = np.flatnonzero(retained_mask)
        self._choices = choices[np.argsort(label[model.state[choices]], kind="stable")]
        sparse = model.select_choices(self._choices, find_equal_key_segments(label[model.state[self._choices]]))
        is_terminal = self._is_inner[self._choices].repeat(get_segment_lengths(sparse.first_entry))
        self.sparse = replace(sparse, target=label[sparse.target], mass=np.where(is_terminal, 0, sparse.mass))
        self.label = label

    def lift_policy(self, policy: Indices) -> Indices:
        """Return a policy of `mdp` with the values of `policy`: within a component it moves to the selected exit."""
        if not self._is_inner.any():
            return policy
        choices = self._choices[policy]
        lifted = choices[self.label]
        steps = self._model.graph.compute_backward_reachability(
            self._model.state[choices].tolist(), self._is_inner.tolist()
        )
        moves = {state: choice for state, choice in steps.items() if choice is not None}
        lifted[list(moves)] = list(moves.values())
        return lifted
