"""A table that is drawn near an irrational quantity still has rational entries."""

from random import Random

from verify.core.numbers.rationals import mpq
from verify.language import AnyMdp, claim, forall, given, logsumexp, quantity, table
from verify.sample.generation.choice_source import ChoiceSource
from verify.sample.generation.generator import draw_instance


def state_soft_value_bound(m: AnyMdp):
    soft = quantity("soft", m.states, lambda V, s: logsumexp(m.actions_of(s), lambda a: m.backup(s, a, V)))
    bound = table("bound", m.states)
    return given(forall(m.states, lambda s: soft(s) <= bound(s))).then(forall(m.states, lambda s: m.V(s) <= bound(s)))


def test_table_near_a_soft_value_is_rational():
    statement, choice_source = claim("soft-bound")(state_soft_value_bound).statement, ChoiceSource(Random(0).randrange)
    instances = [draw_instance(statement, choice_source, dict.fromkeys(statement.sorts, 2)) for _ in range(30)]
    entries = [entry for instance in instances if instance for entry in instance[statement.get_symbol("bound")]]
    assert entries
    assert all(isinstance(entry, mpq) for entry in entries)
