"""Prove a side condition once for all claims that share it, such as that Bellman's equation is a contraction."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import msgspec

from verify.core.evaluation.encoding import StoredStatement, decode_without_procedures, encode_statement
from verify.core.proof.kernel import Fact, Kernel
from verify.core.terms.statement import Statement, get_dependencies
from verify.core.terms.terms import Term
from verify.errors import InputError, ReplayError
from verify.prove.context import ProofContext, TacticFailedError
from verify.prove.stored.decoder import TableDecoder
from verify.prove.stored.encoder import TableEncoder
from verify.prove.stored.library import load_library
from verify.prove.stored.nodes import StoredTheorem
from verify.prove.tactics import Tactics

_BUDGET = 600


def derive_shared_condition(kernel: Kernel, goal: Term, known: Sequence[Fact]) -> Fact | None:
    """Derive `goal` from the conditions of its symbols alone, if `known` assumes them and instantiation suffices.

    The search runs in a kernel of its own and is always replayed, so the result does not depend on earlier claims.
    """
    if goal.free_variables or any(symbol.is_recursive for symbol in get_dependencies(goal)):
        return None
    assumed = {fact.formula for fact in known if fact.formula in fact.assumptions}
    # A name may have no stored form, and z3 may fail to repeat a non-linear step in the context of `kernel`.
    with suppress(InputError, UnicodeEncodeError, ReplayError):
        statement = Statement((), goal)
        if assumed.issuperset(statement.conditions) and (
            stored := _find_proof(msgspec.json.encode(encode_statement(statement)))
        ):
            return TableDecoder(stored, statement, {}, kernel).replay_facts()[0]
    return None


@lru_cache(maxsize=256)
def _find_proof(encoded_statement: bytes) -> StoredTheorem | None:
    return load_library().find_side_condition(encoded_statement) or search_for_proof(encoded_statement)


def search_for_proof(encoded_statement: bytes) -> StoredTheorem | None:
    statement = decode_without_procedures(msgspec.json.decode(encoded_statement, type=StoredStatement))
    context = ProofContext(statement)
    conditions = list(map(context.kernel.assume_formula, statement.conditions))
    try:
        with context.limit_resources(_BUDGET):
            fact = Tactics(context).prove_goal(statement.conclusion, conditions)
    except TacticFailedError:
        return None
    return TableEncoder(statement, [fact], {}).build_stored_theorem("side condition")
