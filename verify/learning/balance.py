"""The stationary distribution of an irreducible Markov chain, exactly."""

from collections.abc import Mapping, Sequence

import numpy as np

from verify.core.numbers.rationals import ONE, ZERO, Rational, mpq
from verify.errors import InternalError
from verify.mdp.linalg.equations import Equations, ValueVector
from verify.mdp.linalg.exact_solutions import generate_solutions
from verify.mdp.linalg.float_system import FloatSystem
from verify.mdp.sparse import SparseModel


def compute_stationary_distribution(chain: Sequence[Mapping[int, Rational]]) -> list[Rational]:
    """Return the stationary distribution, checked against the balance equations.

    `chain[state]` maps each successor to its probability.
    """
    predecessors: list[list[tuple[int, Rational]]] = [[] for _ in chain]
    for state, row in enumerate(chain):
        for target, probability in row.items():
            predecessors[target].append((state, probability))
    # Expected visits between returns to state 0 solve the policy evaluation equations of the transposed chain.
    rows = SparseModel.from_choices([{0: (ZERO if state else ONE, row)} for state, row in enumerate(predecessors)])
    system = FloatSystem(Equations.from_model(rows, ONE, is_terminal=np.arange(len(chain)) == 0))

    def normalize_if_balanced(candidate: ValueVector) -> list[Rational] | None:
        visits = list(map(mpq, candidate.scale_to_common_denominator()[0][candidate.label]))  # up to a factor
        is_balanced = all(
            visits[t] == sum(visits[s] * probability for s, probability in row) for t, row in enumerate(predecessors)
        )
        return [count / total_visits for count in visits] if is_balanced and (total_visits := sum(visits)) else None

    for distribution in generate_solutions(system, normalize_if_balanced):
        return distribution
    raise InternalError("the stationary distribution does not satisfy the balance equations")
