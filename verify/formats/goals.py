"""Rewrite a model so that its optimal values are those of a reachability objective."""

from dataclasses import replace

import numpy as np

from verify.core.markov.graph import TransitionGraph, find_strong_components
from verify.core.numbers.rationals import ONE
from verify.errors import InputError
from verify.formats.named import format_value
from verify.formats.raw_model import Goal, RawModel, check_size, choose_terminal_name, make_index_names
from verify.formats.symbolic.conditions import StateColumns, find_satisfying_states
from verify.mdp.integer_arrays import Indices, Mask, build_mask, compute_offsets, compute_segment_ids
from verify.mdp.labels import normalize_labels
from verify.mdp.model import Mdp
from verify.mdp.policies import restrict_choices
from verify.mdp.solve import solve_mdp
from verify.mdp.sparse import SparseModel
lazy from verify.mdp.bounds.value_bounds import compute_value_bounds

_MAX_EXACT_STATE_COUNT = 1000  # up to this, exact values take about as long as bounds


def restore_terminated_entries(raw_model: RawModel, mdp: Mdp, goal: Goal) -> bool:
    """Make each terminated entry that names a target state lead to it. Return whether `raw_model` changed.

    `mdp` was built from `raw_model`, so these entries lead to the added terminal state, which is the last.
    """
    if not (successors := raw_model.terminated_successors):
        return False
    is_target = _find_target_states(mdp, goal.target, mdp.variables)
    if is_target[-1]:
        return False
    if None in successors.values() and goal.target not in mdp.states:
        raise InputError(
            "a terminated outcome names a next state outside the model, which may be a target; "
            f"omit the flag terminated, or give the target {mdp.states[-1]}"
        )
    restored = {entry: state for entry, state in successors.items() if state is not None and is_target[state]}
    raw_model.target[list(restored)] = list(restored.values())
    return bool(restored)


def apply_goal(mdp: Mdp, goal: Goal, definitions: StateColumns) -> Mdp:
    """`definitions` has the labels, formulas and constants that `goal.target` may use besides the variables."""
    columns = {**definitions, **mdp.variables}
    is_target = _find_target_states(mdp, goal.target, columns)
    name = goal.target if goal.property_name is None else f"of the property {goal.property_name}"
    summary = f"the target {name} ({is_target.sum():,} of {len(is_target):,} states)"
    direction = "minimum" if mdp.costs else "maximum"
    source = mdp.sparse.state[compute_segment_ids(mdp.sparse.first_entry)]
    if not (is_target[mdp.sparse.target] & ~is_target[source]).any():
        mdp = _add_note(mdp, "No transition leads from another state into the target.")
    mdp = replace(mdp, is_reachability=goal.objective == "probability")
    if mdp.is_reachability:
        is_failure = ~_find_target_states(mdp, goal.constraint, columns) & ~is_target
        quantity = "probability" if mdp.discount == 1 else "discounted probability"
        mdp = _add_note(mdp, f"A value is the {direction} {quantity} of reaching {summary}.")
        return _build_probability_model(mdp, is_target, is_failure)
    mdp = _add_note(
        mdp, f"A value is the {direction} expected total {'cost' if mdp.costs else 'reward'} until {summary}."
    )
    mdp = replace(mdp, storage=_redirect_states(mdp, is_target, np.arange(len(is_target))))
    if mdp.discount < 1:
        return mdp
    graph = mdp.sparse.graph
    if mdp.costs or (mdp.sparse.reward_numerator < 0).any():
        is_finite = _find_almost_sure_states(graph, is_target)
        mdp = _remove_infinite_states(mdp, is_finite, "no policy reaches the target with probability 1")
        return _break_zero_reward_cycles(mdp, is_target[is_finite])
    avoiding_choices = graph.find_closed_choices(np.flatnonzero(~is_target[mdp.sparse.state]).tolist())
    is_infinite = build_mask(
        list(graph.compute_backward_reachability(graph.state[c] for c in avoiding_choices)), graph.size
    )
    return _remove_infinite_states(mdp, ~is_infinite, "some policy may miss the target")


def _add_note(mdp: Mdp, note: str) -> Mdp:
    return replace(mdp, notes=(*mdp.notes, note))


def _find_target_states(mdp: Mdp, text: str, columns: StateColumns) -> Mask:
    # A variable such as a CSV heading with a space is written in quotes, like a label.
    columns = {
        name if name.isidentifier() or '"' in name or f'"{name}"' in columns else f'"{name}"': values
        for name, values in columns.items()
    }
    if text not in columns and f'"{text}"' in columns:  # the label need not be an identifier
        text = f'"{text}"'
    elif text not in columns and text != "true" and text in mdp.states:
        return build_mask([mdp.states.index(text)], len(mdp.states))
    try:
        return np.array(find_satisfying_states(text, columns, mdp.states), dtype=np.bool_)
    except InputError as error:
        raise InputError(f"target {format_value(text)}: {error}") from None


def _redirect_states(mdp: Mdp, is_redirected: Mask, successor: Indices, reward: Indices | None = None) -> SparseModel:
    """Make every action of each marked state lead to its `successor`. The arrays may have one state more than `mdp`.

    `reward`, per state, replaces all rewards. Without it, the marked states earn 0.
    """
    model, action_count = mdp.sparse, len(mdp.actions)
    check_size(len(is_redirected), len(model.target) + int(is_redirected.sum()) * action_count)
    retained = np.flatnonzero(~is_redirected[model.state])
    rest = model.select_choices(retained, np.array([0, len(retained)]))
    redirected = np.flatnonzero(is_redirected).repeat(action_count)
    state, indices = np.concatenate([model.state[retained], redirected]), np.arange(len(redirected))
    ones = np.ones_like(indices)
    return SparseModel.from_entries(
        state=state,
        action=np.concatenate([rest.action, indices % action_count]),
        reward_numerator=np.concatenate([rest.reward_numerator, ones - 1]) if reward is None else reward[state],
        reward_denominator=np.concatenate([rest.reward_denominator, ones]) if reward is None else np.ones_like(state),
        choice=np.concatenate([compute_segment_ids(rest.first_entry), len(retained) + indices]),
        target=np.concatenate([rest.target, successor[redirected]]),
        numerator=np.concatenate([rest.mass, ones]),
    )


def _build_probability_model(mdp: Mdp, is_target: Mask, is_failure: Mask) -> Mdp:
    """A target state earns 1 and moves to an added terminal state, so that its own value is 1."""
    size = len(mdp.states)
    reward = np.append(is_target, False).astype(np.int64) * (-1 if mdp.costs else 1)
    return replace(
        mdp,
        states=[*mdp.states, choose_terminal_name(mdp.states)],
        storage=_redirect_states(mdp, np.append(is_target | is_failure, True), np.full(size + 1, size), reward),
        variables={name: [*values, None] for name, values in mdp.variables.items()},
        blocks=None if mdp.blocks is None else [*mdp.blocks, max(mdp.blocks) + 1],
        weights=None if mdp.weights is None else [*mdp.weights, ONE],
    )


def _find_almost_sure_states(graph: TransitionGraph, is_target: Mask) -> Mask:
    """Per state, whether some policy reaches the target with probability 1. Target states must be absorbing."""
    choices, state = np.arange(len(graph.state)), np.array(graph.state)
    while True:
        allowed = build_mask(choices, len(state)).tolist()
        reaching = graph.compute_backward_reachability(np.flatnonzero(is_target).tolist(), allowed)
        is_reaching = build_mask(list(reaching), graph.size)
        if is_reaching[state[choices]].all():
            return is_reaching
        choices = np.array(graph.find_closed_choices(choices[is_reaching[state[choices]]].tolist()), dtype=np.int64)


def _remove_infinite_states(mdp: Mdp, is_finite: Mask, reason: str) -> Mdp:
    """Remove the states that are not marked in `is_finite`, and the choices that may lead to them."""
    if is_finite.all():
        return mdp
    infinite_starts = [state for state, _ in mdp.start or () if not is_finite[state]]
    name = format_value(mdp.states[infinite_starts[0] if infinite_starts else int(is_finite.argmin())])
    if infinite_starts or not is_finite.any() or mdp.weights is not None:
        raise InputError(
            f"the expected total from state {name} is infinite, because {reason}; "
            "give the option objective=probability, or a discount below 1"
        )
    model, states, index = mdp.sparse, np.flatnonzero(is_finite).tolist(), compute_offsets(is_finite)
    is_retained = is_finite[model.state] & np.logical_and.reduceat(is_finite[model.target], model.first_entry[:-1])
    first_choice = compute_offsets(np.bincount(index[model.state[is_retained]]))
    note = (
        f"The expected total is infinite where {reason}. Such states ({len(is_finite) - len(states):,}, as {name}) "
        "were removed, with the actions that may lead to them."
    )
    return replace(
        _add_note(mdp, note),
        states=[mdp.states[state] for state in states],
        storage=model.select_choices(np.flatnonzero(is_retained), first_choice).relabel_targets(index),
        variables={variable: [values[state] for state in states] for variable, values in mdp.variables.items()},
        start=mdp.start and [(int(index[state]), probability) for state, probability in mdp.start],
        blocks=mdp.blocks and normalize_labels(mdp.blocks[state] for state in states),
        objects=mdp.objects and [item for item, retained in zip(mdp.objects, is_finite, strict=False) if retained],
    )


def _break_zero_reward_cycles(mdp: Mdp, is_target: Mask) -> Mdp:
    """Within each zero-reward end component outside the target, retain only choices that approach its best exit.

    Otherwise a policy could stay there at no cost, and never reach the target.
    """
    model, graph = mdp.sparse, mdp.sparse.graph
    internal = np.flatnonzero((model.reward_numerator == 0) & ~is_target[model.state]).tolist()
    while (closed := graph.find_closed_choices(graph.find_intra_component_choices(internal))) != internal:
        internal = closed
    if not internal:
        return mdp
    is_internal = build_mask(internal, len(model.action))
    exit_states = _find_best_exit_states(mdp, is_internal)
    policy = graph.compute_backward_reachability(exit_states, is_internal.tolist())
    is_retained = ~is_internal | build_mask([c for c in policy.values() if c is not None], len(model.action))
    note = (
        f"Zero-reward choices that let a policy cycle without reaching the target were removed "
        f"({(~is_retained).sum():,}, as in state {format_value(mdp.states[exit_states[0]])}). No value changes."
    )
    return _add_note(restrict_choices(mdp, is_retained), note)


def _find_best_exit_states(mdp: Mdp, is_internal: Mask) -> list[int]:
    """Per end component of the marked choices, a member with an optimal exit.

    In the model that is solved, a representative of each component has the exits of all members, which lead to it.
    """
    model, graph = mdp.sparse, mdp.sparse.graph
    successors: list[list[int]] = [[] for _ in range(model.size)]
    for choice in np.flatnonzero(is_internal).tolist():
        successors[graph.state[choice]] += graph.targets[choice]
    representative = np.arange(model.size)
    for members in find_strong_components(successors):
        representative[members] = members[0]
    owner = np.where(is_internal, model.state, representative[model.state])
    choices = np.flatnonzero(~is_internal | (owner != representative[owner]))
    choices = choices[np.argsort(owner[choices], kind="stable")]
    collapsed = model.select_choices(choices, compute_offsets(np.bincount(owner[choices])))
    collapsed = replace(collapsed, action=np.arange(len(choices)) - collapsed.first_choice[collapsed.state])
    actions = make_index_names(int(collapsed.action.max()) + 1)
    collapsed_mdp = Mdp(mdp.states, actions, ONE, collapsed.relabel_targets(representative))
    representatives = np.unique(representative[model.state[is_internal]])
    exit_states: list[int] = _find_optimal_labels(collapsed_mdp, model.state[choices], representatives).tolist()
    return exit_states


def _find_optimal_labels(mdp: Mdp, labels: Indices, states: Indices) -> Indices:
    """Given a label per choice, return that of an optimal choice for each of `states`.

    A large model needs its exact values only if choices with different labels may be optimal in one of `states`.
    """
    if (model := mdp.sparse).size > _MAX_EXACT_STATE_COUNT:
        bounds = compute_value_bounds(mdp)
        is_ambiguous = bounds.possibly_optimal & (labels != labels[bounds.policy][model.state])
        if bounds.solution or not np.isin(model.state[is_ambiguous], states).any():
            return labels[bounds.policy[states]]
    return labels[solve_mdp(mdp).policy[states]]
