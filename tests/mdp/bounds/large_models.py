"""Models that are large enough for the methods of `proposal.py`, and references to compare their estimates with."""

from math import sin

import numpy as np

from tests.mdp.models import build_model, build_row
from verify.core.numbers.rationals import mpq
from verify.mdp.bounds import proposal
from verify.mdp.bounds.float_model import FloatModel

SIDE = 48
SIZE = SIDE * SIDE
QUEUE_RATES = (2, 0), (4, 10), (7, 40)


def clamp_state(state):
    return min(max(state, 0), SIZE - 1)


def build_grid_choices(state):
    row, column = divmod(state, SIDE)
    moves = [column + 1 < SIDE, SIDE * (row + 1 < SIDE), -(column > 0), -SIDE * (row > 0)]
    return [(state == SIZE - 1, [(state + moves[a], 8), (state + moves[a - 1], 1), (state, 1)]) for a in range(4)]


def build_queue_choices(state):
    return [
        (-state - cost, [(clamp_state(state + 1), 4), (clamp_state(state - 1), rate)]) for rate, cost in QUEUE_RATES
    ]


def build_reset_choices(state):
    wait = 500 * (state == SIZE - 1), [(0, 1), (clamp_state(state + 1), 99)]
    return [wait, (1, [(0, 1)])] if state % 3 else [wait]


def build_disconnected_choices(state):
    """Two cycles, of which only the even one contains a reward above the others."""
    return [((state == 0) - 1, [((state + step) % SIZE, 3), (state, 1)]) for step in (2, -2)]


def build_finite_horizon_choices(state):
    following = clamp_state(state - SIDE)
    return [(price * (state > 0), [(clamp_state(following - 1), 9 - price), (following, price)]) for price in (2, 5)]


def build_seasonal_choices(state):
    return [((state + step) % 5, [((state + SIDE + step) % SIZE, 2), ((state + SIDE) % SIZE, 1)]) for step in (-1, 1)]


def build_reversed_choices(state):
    """Time runs towards higher indices, and a step may be repeated."""
    following = clamp_state(state + 2 * SIDE)
    choices = [(state * 7 % (3 + rate), [(clamp_state(following + rate), rate), (state, 1)]) for rate in (1, 2, 5)]
    return choices[: 1 + state % 3]


def build_shuffled_choices(state):
    """An acyclic model, whose choices share successors."""
    rank, inverse = state * 1001 % SIZE, pow(1001, -1, SIZE)
    return [
        (rank % (2 + a), [(clamp_state(rank - step) * inverse % SIZE, step + a) for step in (1, 3)]) for a in (0, 5)
    ]


def build_cyclic_end_choices(state):
    """The only cycle has the three lowest states."""
    return [(state % (3 + step), [((state - step) % 3 if state < 3 else state - step, 1)]) for step in (1, 2)]


def build_hill_choices(state):
    reward = 10 * sin(state / 40) + 5 * sin(state / 11)
    return [(reward, [(clamp_state(state + step), 9), (state, 1)]) for step in (-1, 1)]


def build_wrapping_choices(state):
    """A narrow band, except for a transition that the sample misses."""
    return [(500, [(0, 1)])] if state == SIZE - 1 else build_hill_choices(state)


def build_storage_choices(state, direction=1, is_periodic=False, loop_mass=0):
    """Many steps of four states each. A step's price depends on its index."""
    (step, stock), step_count = divmod(state, 4), SIZE // 4
    following = (step + direction) % step_count if is_periodic else min(max(step + direction, 0), step_count - 1)
    loop = [(state, loop_mass)] if loop_mass else []
    return [
        (-amount * (step * step % 23), [(4 * following + stock + amount, 3), (4 * following + stock, 1), *loop])
        for amount in (-1, 0, 1)
        if 0 <= stock + amount < 4
    ]


def build_uneven_choices(state):
    """Narrow layers, followed by wide ones."""
    return [(state % (5 + a), [(clamp_state(state - a - (1 if state < SIZE // 2 else 200)), 1)]) for a in (0, 1)]


def build_leaking_choices(state):
    """Most of the probability moves down, but every state lies on a short cycle."""
    return [(state * step % 7, [(clamp_state(state - 9 * step), 9), (clamp_state(state + 1), 1)]) for step in (1, 2)]


def build_stage_choices(state):
    """A sequence of small components. A random walk within a stage is much likelier than the step to the next one."""
    stage, cell = divmod(state, 12)
    exit_transition = clamp_state(state - 12), 1
    return [
        (
            state * (5 + step) % 13,
            [(12 * stage + (cell + step) % 12, 6), (12 * stage + (cell - step) % 12, 3), exit_transition],
        )
        for step in (-1, 1)
    ]


def build_room_choices(state, has_door=True):
    """A sequence of 8 by 8 grids, each with one door to the next."""
    room, cell = divmod(state, 64)
    if cell == 63 and has_door:
        return [(10 + room % 7, [(min(state + 1, SIZE - 64), 1)])]
    row, column = divmod(cell, 8)
    moves = [column < 7, 8 * (row < 7), -(column > 0), -8 * (row > 0)]
    return [(cell == 9 and not has_door, [(state + moves[a], 8), (state + moves[a - 1], 1)]) for a in range(4)]


def build_walk_choices(state, stage_size, steps, direction):
    """A walk within each stage, of which the last is shorter. States have two or three choices."""
    first = state - state % stage_size
    last = clamp_state(first + stage_size - 1)
    following = state - direction * stage_size
    exit_transition = following if 0 <= following < SIZE else state, 2
    return [
        (
            state * state * (3 + action) % 31,
            [(min(max(state + step, first), last), 1 + (index + action) % 3 * 3) for index, step in enumerate(steps)]
            + [exit_transition],
        )
        for action in range(2 + state % 2)
    ]


def build_epidemic_choices(state, direction=1):
    """An acyclic model in rows of 96 states, with short transitions within a row and long ones between rows."""
    row, cell = divmod(state if direction > 0 else SIZE - 1 - state, 96)
    steps = -95 * (row > 0 and 0 < cell < 95), -(cell > 0), 0
    return [
        (-cell - 9 * a, list(zip((state + direction * step for step in steps), (9 - 4 * a, 5, 3), strict=True)))
        for a in range(3)
    ]


def build_wear_choices(state, direction=1, exit_mass=1, noise=0):
    """Nine 16 by 16 grids with similar rewards. Any step may lead on to the next grid."""
    (stage, cell), following = divmod(state, 256), state - 256 * direction
    row, column = divmod(cell, 16)
    moves = [column < 15, 16 * (row < 15), -(column > 0), -16 * (row > 0)]
    reward = 50 * sin(row / 3) * sin(column / 2) + stage + noise * (state * state % 11)
    exit_transition = following if 0 <= following < SIZE else state, exit_mass
    return [(reward, [(state + moves[a], 20), (state + moves[a - 1], 9), exit_transition]) for a in range(4)]


def build_collection_choices(state, direction=1):
    """Six corridors. The reward in a corridor's middle leads on to the next one, and the last corridor has none."""
    first, following = state - state % 384, state - 384 * direction
    if not 0 <= following < SIZE:
        return [(0, [(first + (state + 20) % 384, 1)])]
    if state % 384 == 190:
        return [(500, [(following - 150, 1)])]
    return [(-1, [(min(max(state + step, first), first + 383), 9), (state, 1)]) for step in (-10, -1, 1)]


def tabulate_choices(build_choices):
    return [
        {action: (mpq(int(reward)), build_row(masses)) for action, (reward, masses) in enumerate(build_choices(state))}
        for state in range(SIZE)
    ]


def convert_choices(choices):
    mdp = build_model(choices, "99/100")
    model, rewards = FloatModel(mdp.sparse, mdp.discount), mdp.sparse.reward_numerator / mdp.sparse.reward_denominator
    for array in rewards, model.first_choice, *model.rows:  # the certificate reads these afterwards
        array.flags.writeable = False
    return model, rewards


def measure_proposals(choices):
    """Return the range of each proposal's residual."""
    model, rewards = convert_choices(choices)
    return [measure_span(model, rewards, values) for values in proposal.propose_values(model, rewards, 0.99, 1e-7)]


def measure_span(model, rewards, values):
    return np.ptp(np.maximum.reduceat(rewards + model.matrix @ values, model.first_choice[:-1]) - values)


def iterate_values(model, rewards):
    """Plain value iteration, to within 1e-7 at discount 0.99."""
    values = np.zeros(model.size)
    for _ in range(2600):
        values = np.maximum.reduceat(rewards + model.matrix @ values, model.first_choice[:-1])
    return values
