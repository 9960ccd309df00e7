"""The premises and the conclusion of a statement: `given(...).then(...)`."""

import sys

from verify.core.syntax.syntax import Symbolic, Value, all_of, to_term
from verify.core.terms.requirements import insert_requirements
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    Term,
)
from verify.errors import LanguageError


class given(Symbolic):
    """The premises of a statement. Complete it with `then` or `sometimes`.

    Args:
        *premises: Formulas, evaluated from left to right, so one can exclude the cases where a later one is undefined.

    Example:
        >>> statement = given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: m.V(s) >= 0))
        >>> len(statement.premises), statement.existential
        (1, False)
    """

    comparison_advice = "Compare formulas, as in iff(p, q)."
    conversion_advice = "Add the conclusion, as in given(...).then(...)."

    def __init__(self, *premises: Value) -> None:
        self._premises = tuple(map(to_term, premises))

    def then(self, *conclusions: Value) -> Statement:
        """Return the statement that every instance that satisfies the premises satisfies all `conclusions`."""
        conclusion = self._build_conclusion(conclusions)
        premises = insert_requirements(self._premises, conclusion)
        return Statement(premises, conclusion, scope=dict(sys._getframe(1).f_locals))

    def sometimes(self, *conclusions: Value) -> Statement:
        """Return the statement that some instance satisfies both the premises and all `conclusions`."""
        conclusion = self._build_conclusion(conclusions)
        return Statement(insert_requirements(self._premises, conclusion), conclusion, existential=True)

    @staticmethod
    def _build_conclusion(conclusions: tuple[Value, ...]) -> Term:
        if not conclusions:
            raise LanguageError("a statement needs a conclusion")
        return to_term(conclusions[0] if len(conclusions) == 1 else all_of(*conclusions))
