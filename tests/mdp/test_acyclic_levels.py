import random
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.mdp.models import build_model, build_row
from verify.core.numbers.rationals import mpq
from verify.mdp.acyclic_levels import find_levels


def compute_reference_levels(successors):
    level, exits = {}, {state: set(targets) - {state} for state, targets in enumerate(successors)}
    try:
        for state in TopologicalSorter(exits).static_order():
            level[state] = max((level[target] + 1 for target in exits[state]), default=0)
    except CycleError:
        return None
    return [level[state] for state in exits]


@pytest.mark.parametrize("max_step", [1, 2, 10])
@pytest.mark.parametrize("back_edge_count", [0, 1])
def test_levels_match_topological_sort(max_step, back_edge_count):
    rng = random.Random(max_step)
    for size in *range(1, 70), *range(101, 300, 9):
        by_depth, successors = rng.sample(range(size), size), [None] * size
        for depth, state in enumerate(by_depth):
            successors[state] = [by_depth[max(0, depth - rng.randint(0, max_step))] for _ in range(rng.randint(1, 4))]
        for targets in rng.sample(successors, back_edge_count):
            targets.append(rng.randrange(size))
        choices = [{0: (mpq(0), build_row([(target, 1) for target in targets]))} for targets in successors]
        level = find_levels(build_model(choices, 1).sparse)
        assert (level if level is None else level.tolist()) == compute_reference_levels(successors)
