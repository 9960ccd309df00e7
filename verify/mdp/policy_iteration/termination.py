"""Terminal choices and a proper policy, which policy iteration needs at discount 1."""

from typing import NamedTuple

import numpy as np

from verify.errors import InternalError
from verify.mdp.integer_arrays import Indices, Mask, compute_offsets
from verify.mdp.model import Mdp
from verify.mdp.sparse import SparseModel


class TerminatingModel(NamedTuple):
    """A model whose V* is the maximum of the values of its proper policies: those that reach a terminal choice.

    Strict improvement of a proper policy gives a proper policy, if no end component has a positive reward.
    """

    sparse: SparseModel
    is_terminal: Mask  # per choice; such a choice has reward 0, and its transitions are to be ignored
    proper_policy: Indices
    is_original: Mask | slice = slice(None)  # per choice
    may_have_positive_cycle: bool = False  # then no reward is negative, so values with Q <= V everywhere exclude one


def add_terminal_choices(mdp: Mdp) -> TerminatingModel:
    """Raises NoValuesError if V* is undefined, unless the result `may_have_positive_cycle`."""
    rewards = mdp.sparse.reward_numerator
    if rewards.item(rewards.argmin()) >= 0:
        return _terminate_without_rewards(mdp.sparse)
    if rewards.item(rewards.argmax()) > 0:
        mdp.sparse.graph.reject_positive_cycles(mdp.states)
    return _terminate_on_zero_rewards(mdp)


def _terminate_without_rewards(model: SparseModel) -> TerminatingModel:
    """Where no reward is negative, a state that cannot reach a positive reward has value 0.

    A policy that approaches those rewards from all other states is proper, as it can gain them only finitely often.
    """
    policy = model.graph.find_approaching_choices((model.reward_numerator > 0).nonzero()[0])
    is_zero = policy < 0
    policy = np.where(is_zero, model.first_choice[:-1], policy)
    return TerminatingModel(model, is_zero[model.state], policy, may_have_positive_cycle=True)


def _terminate_on_zero_rewards(mdp: Mdp) -> TerminatingModel:
    """Give a terminal choice to every state of a zero-reward end component."""
    model, graph = mdp.sparse, mdp.sparse.graph
    is_zero = model.reward_numerator == 0
    is_terminal = is_zero & model.is_absorbing
    goals = is_terminal.nonzero()[0]
    if len(stationary := graph.select_intra_component_choices((is_zero ^ is_terminal).nonzero()[0], is_zero)):
        # These choices contain every such component, and each of their states can stay on zero rewards.
        stationary = graph.select_closed_choices(np.sort(np.concatenate([goals, stationary])))
        goals = np.concatenate([goals, stationary])
    policy = graph.find_approaching_choices(goals)
    if np.count_nonzero(policy < 0):
        graph.find_proper_policy(mdp.states)
        raise InternalError("The searches for a proper policy disagree.")
    if not len(stationary) or not len(copied := policy[(graph.mark_choices(stationary) & ~is_terminal).take(policy)]):
        return TerminatingModel(model, is_terminal, policy)
    # Such a state gets a terminal copy of its choice, unless it has a zero-reward self-loop.
    original = np.sort(np.append(np.arange(len(model.action)), copied))
    is_added = np.append(original[:-1] == original[1:], False)
    extended = model.select_choices(original, compute_offsets(np.bincount(model.state[original])))
    return TerminatingModel(extended, is_added | is_terminal[original], original.searchsorted(policy), ~is_added)
