"""Storm as the exact reference solver. `python -m benchmarks.storm FILE CONFIGURATION` solves a DRN file."""

import json
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

import stormpy
from stormpy.datastructures import BitVector, SparseMatrixBuilder
from stormpy.numbers.developer import cln
lazy import numpy as np

if TYPE_CHECKING:
    from verify.mdp.model import Mdp

_METHODS = {
    "vi-to-pi": "--minmax:method vi-to-pi",
    "pi": "--minmax:method pi",
    "topological vi-to-pi": "--minmax:method topological --topological:minmax vi-to-pi",
}
CONFIGURATIONS = {
    **{
        f"{method}, {solver}": f"{flags} --eqsolver {solver}"
        for method, flags in _METHODS.items()
        for solver in ("topological", "eigen", "elimination")
    },
    **{method: f"--minmax:method {method}" for method in ("ratsearch", "lp", "vi-to-lp")},
}
SOUND_CONFIGURATIONS = {
    "topological optimistic": "--minmax:method topological --topological:minmax ovi",
    "optimistic": "--minmax:method ovi",
    "interval": "--minmax:method ii",
    "sound": "--minmax:method svi",
}
_TOTAL_REWARD, _TOTAL_COST = stormpy.parse_properties('Rmax=? [F "end"]; Rmin=? [F "end"]')
stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)


def create_environment(configuration: str) -> Any:
    """Storm's settings are global, and a process can set them only once."""
    stormpy.developer.set_from_exploded_string(CONFIGURATIONS[configuration].split())
    storm_environment = stormpy.developer.EnvironmentBuilder.build_environment()
    storm_environment.solver().force_exact = True
    return storm_environment


def create_sound_environment(configuration: str, precision: float) -> Any:
    """Floats, with a guaranteed absolute error of at most `precision`."""
    flags = f"{SOUND_CONFIGURATIONS[configuration]} --sound --minmax:precision {precision} --minmax:absolute"
    stormpy.developer.set_from_exploded_string(flags.split())
    return stormpy.developer.EnvironmentBuilder.build_environment()


def build_float_model(mdp: Mdp, reward_offset: float) -> Any:
    """`build_value_model` in floats, below discount 1, with `reward_offset` added to every reward."""
    model, discount = mdp.sparse, float(mdp.discount)
    lengths, row_count = np.diff(model.first_entry), len(model.action) + 1
    ends = np.append(model.first_entry[1:], len(model.target))
    probabilities = np.insert(discount * model.mass / model.total.repeat(lengths), ends, 1 - discount)
    probabilities[-1] = 1
    builder = SparseMatrixBuilder[float](row_count, model.size + 1, len(probabilities), True, True, model.size + 1)
    builder.add_next_values(
        np.arange(row_count).repeat(np.append(lengths + 1, 1)).tolist(),
        np.insert(model.target, ends, model.size).tolist(),
        probabilities.tolist(),
        model.first_choice.tolist(),
    )
    rewards = np.append(model.reward_numerator / model.reward_denominator + reward_offset, 0).tolist()
    return _assemble_model(builder.build(), [model.size], rewards, float)


def build_value_model(mdp: Mdp, *, has_costs: bool = False) -> Any:
    """Build a total-reward model in which each choice enters an added terminal state with probability 1 - discount.

    At discount 1, every policy must reach a state whose choices are all zero-reward self-loops, unless the model
    `has_costs`: Storm then gets the negated rewards, and ignores the other policies when it minimises.
    """
    size, discount, sign = len(mdp.states), mdp.discount, -1 if has_costs else 1
    exit_transition = [(size, 1 - discount)] if discount < 1 else []
    rows = [
        [(sign * r, [(t, p * discount) for t, p in row] + exit_transition) for r, row in state_choices.values()]
        for state_choices in mdp.choices
    ]
    rows.append([(0, [(size, 1)])])
    terminal_states = [
        s for s, state_choices in enumerate(rows) if all(choice == (0, [(s, 1)]) for choice in state_choices)
    ]
    return _build_model(rows, terminal_states, stormpy.Rational, stormpy.Rational)


def build_bisimulation_model(mdp: Mdp) -> Any:
    """stormpy has no bisimulation of models over rationals; constant rational functions are exact too."""

    def parse_constant(text: str) -> Any:
        return stormpy.RationalFunction(stormpy.Polynomial(cln.Rational(text)))

    return _build_model(
        [list(state_choices.values()) for state_choices in mdp.choices], [], stormpy.RationalFunction, parse_constant
    )


def _build_model(rows: list[list[Any]], terminal_states: list[int], value_type: Any, parse: Any) -> Any:
    parse_cached = cache(lambda exact: parse(str(exact)))
    choices = [choice for state_choices in rows for choice in state_choices]
    entries = [(index, target, parse_cached(p)) for index, (_, row) in enumerate(choices) for target, p in row]
    row_group_offsets = [0]
    for state_choices in rows[:-1]:
        row_group_offsets.append(row_group_offsets[-1] + len(state_choices))
    builder = SparseMatrixBuilder[value_type](len(choices), len(rows), len(entries), True, True, len(rows))
    builder.add_next_values(*map(list, zip(*entries, strict=True)), row_group_offsets)
    return _assemble_model(builder.build(), terminal_states, [parse_cached(r) for r, _ in choices], value_type)


def _assemble_model(matrix: Any, terminal_states: list[int], rewards: list[Any], value_type: Any) -> Any:
    size = matrix.nr_columns
    labels = stormpy.models.StateLabeling(size)
    for label, states in ("init", BitVector(size, True)), ("end", BitVector(size, terminal_states)):
        labels.add_label(label)
        labels.set_states(label, states)
    reward_model = stormpy.models.SparseRewardModel[value_type](optional_state_action_reward_vector=rewards)
    components = stormpy.models.SparseModelComponents[value_type](matrix, labels, {"reward": reward_model})
    return stormpy.models.SparseMdp[value_type](components)


def solve_model(model: Any, settings: Any, *, has_costs: bool = False) -> Any:
    return stormpy.model_checking(model, _TOTAL_COST if has_costs else _TOTAL_REWARD, environment=settings)


def get_values(result: Any) -> list[str]:
    return [str(value) for value in result.get_value_vector()[:-1]]


def compute_bisimulation_size(model: Any, by_signatures: bool) -> int:
    """Storm matches a state's choices by position, which here is by action."""
    options = stormpy.transformations.BisimulationOptions()
    options.action_sensitive = options.preserve_all_rewards = True
    options.prefer_signature_refinement = by_signatures
    options.tolerance = stormpy.Rational(0)
    return stormpy.transformations.perform_bisimulation(model, [], options=options).nr_states


if __name__ == "__main__":
    loaded = stormpy.build_model_from_drn[stormpy.Rational](sys.argv[1])
    print(json.dumps(get_values(solve_model(loaded, create_environment(sys.argv[2])))))
