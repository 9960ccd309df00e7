"""Decoding satisfies the premises that it can repair, and never hides one that it cannot."""

import numpy as np
import pytest

from verify.language import (
    AnyMdp,
    Fraction,
    Natural,
    NonNegative,
    claim,
    exists,
    floor,
    forall,
    given,
    ite,
    table,
    total,
)
from verify.sample.batch.decoder import Decoder
from verify.sample.batch.direct_repair import DecodingModes
from verify.sample.batch.margin import MarginEvaluator
from verify.sample.batch.operations import WorkCounter
from verify.sample.batch.plan import build_search_plan
from verify.sample.batch.priors import sample_genomes

WIDTH = 256


@np.errstate(all="ignore")
def decode_random_genomes(entry):
    """Return the batch, its tables by name, and which columns have no penalty."""
    statement = entry.statement
    sizes, rng = dict.fromkeys(statement.sorts, 3), np.random.default_rng(0)
    decoder = Decoder(statement, build_search_plan(statement), sizes, rng, WorkCounter())
    genomes = sample_genomes(decoder, WIDTH)
    batch, penalties = decoder.decode_genomes(genomes, DecodingModes(*np.zeros((3, WIDTH), bool)))
    return batch, {variable.name: array for variable, array in batch.tables.items()}, penalties == 0


def test_entries_are_rounded_to_lattice_and_finite_set():
    @claim("discrete")
    def discrete(m: AnyMdp, n: Natural):
        return given(
            n >= 2,
            forall(m.pairs, lambda s, a: (m.R(s, a) == -2) | (m.R(s, a) == 5)),
            forall(m.pairs, m.states, lambda s, a, t: floor(n * m.P(s, a, t)) == n * m.P(s, a, t)),
        ).then(m.discount < 1)

    _, tables, is_feasible = decode_random_genomes(discrete)
    counts = (tables["P"] * tables["n"] * tables["offers"][:, :, None])[..., is_feasible]
    assert is_feasible.all() and set(np.unique(tables["R"])) == {-2, 5}
    assert np.allclose(counts, counts.round()) and np.allclose(tables["P"].sum(axis=2), 1)


def test_each_entry_is_clipped_to_its_own_interval():
    @claim("perturbed")
    def perturbed(m: AnyMdp):
        model = m.variant("model", transitions=True)
        is_close = forall(m.pairs, m.states, lambda s, a, t: abs(model.P(s, a, t) - m.P(s, a, t)) <= m.P(s, a, t) / 10)
        return given(is_close).then(model.discount < 1)

    assert decode_random_genomes(perturbed)[2].all()


def test_assignment_through_map_stays_within_bounds():
    @claim("mapped")
    def mapped(m: AnyMdp, image: AnyMdp):
        f, h = table("f", m.states, values=image.states), table("h", m.pairs, values=image.actions)
        has_equal_rewards = forall(m.pairs, lambda s, a: m.R(s, a) == image.R(f(s), h(s, a)))
        return given(image.offers_everything, m.rewards_within(0, 1), has_equal_rewards).then(m.discount < 1)

    _, tables, is_feasible = decode_random_genomes(mapped)
    assert is_feasible.mean() > 0.2 and 0 <= tables["R"].min() <= tables["R"].max() <= 1


@pytest.mark.parametrize("is_upper_bound", [True, False])
def test_margin_of_relative_error_is_independent_of_tolerance(is_upper_bound):
    @claim("relative")
    def relative(x: NonNegative, eps: NonNegative):
        bound = x * (1 + eps / 2) <= (1 + eps) * x if is_upper_bound else (1 - eps) * x <= x - x * eps / 2
        return given(x >= 1, eps >= Fraction(1, 100), eps <= Fraction(1, 50)).then(bound)

    batch, _, _ = decode_random_genomes(relative)
    margins = MarginEvaluator(batch).compute_margin(relative.statement.conclusion, False, batch.root)
    assert np.allclose(margins, -1 / 3, atol=1e-3)


@pytest.mark.parametrize("form", range(3))
def test_deterministic_rows_are_rounded(form):
    @claim("deterministic")
    def require_deterministic_rows(m: AnyMdp):
        has_successor = forall(m.pairs, lambda s, a: exists(m.states, lambda t: m.P(s, a, t) == 1))
        is_binary = forall(m.pairs, m.states, lambda s, a, t: (m.P(s, a, t) == 0) | (m.P(s, a, t) == 1))
        is_idempotent = forall(m.pairs, m.states, lambda s, a, t: m.P(s, a, t) ** 2 == m.P(s, a, t))
        return given([has_successor, is_binary, is_idempotent][form]).then(m.discount < 1)

    assert decode_random_genomes(require_deterministic_rows)[2].all()


def test_both_branches_of_conditional_premise_are_repaired():
    @claim("conditional")
    def require_conditional_entries(m: AnyMdp):
        d = table("d", m.states, m.states)
        premise = forall(m.states, m.states, lambda s, t: ite(s == t, d(s, t) == 0, d(s, t) >= 1))
        return given(premise).then(m.discount < 1)

    assert decode_random_genomes(require_conditional_entries)[2].all()


def test_case_about_elements_guards_the_other_case_of_a_disjunction():
    @claim("disjunction")
    def require_disjunction(m: AnyMdp):
        goal = table("goal", values=m.states)()
        return given(forall(m.pairs, lambda s, a: (s == goal) | (m.R(s, a) == -7))).then(m.discount < 1)

    assert decode_random_genomes(require_disjunction)[2].all()


def test_margin_of_comparison_with_zero_is_graded():
    @claim("surplus")
    def bound_surplus(m: AnyMdp):
        f, h = (table(name, m.states) for name in "fh")
        return total(m.states, lambda s: f(s) - 2 * h(s)) <= 0

    batch, tables, _ = decode_random_genomes(bound_surplus)
    surpluses = (tables["f"] - 2 * tables["h"]).sum(axis=0)
    magnitudes = (abs(tables["f"]) + 2 * abs(tables["h"])).sum(axis=0)
    is_large = magnitudes > 0.1
    margins = MarginEvaluator(batch).compute_margin(bound_surplus.statement.conclusion, False, batch.root)
    assert np.allclose(margins[is_large], surpluses[is_large] / magnitudes[is_large], atol=1e-4)
