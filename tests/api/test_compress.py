"""`compress` against brute force and the exact audit."""

import random
from collections import namedtuple
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from pathlib import Path

import pytest

import verify
from tests.abstraction.brute import (
    compute_lifted_values,
    enumerate_partitions,
    evaluate_policy,
    generate_random_model,
)
from tests.mdp.models import build_model, generate_random_choices
from verify.abstraction.compression import certificate
from verify.core.numbers.rationals import mpq, to_rational
from verify.mdp.progress import listening

BUDGETS = "0", "1/10", "1", "5%", "50%"
Machine = namedtuple("Machine", "wear noise parity")


@pytest.fixture(params=["exact", "bounds"])
def certification(request, monkeypatch):
    """Also certify small models as large ones are certified."""
    if request.param == "bounds":
        monkeypatch.setattr(certificate, "MAX_EXACT_TRANSITIONS", 0)


def measure_loss(mdp, optimal_values, values, start_only):
    losses = [optimal - value for optimal, value in zip(optimal_values, values, strict=True)]
    return sum(probability * losses[state] for state, probability in mdp.start) if start_only else max(losses)


@cache
def solve_random_model(seed, discount):
    """Return a model, its optimal values, and the values of each policy."""
    mdp = generate_random_model(seed, discount, max_states=5, max_actions=3)
    policy_values = {policy: evaluate_policy(mdp.choices, mdp.discount, policy) for policy in product(*mdp.choices)}
    optimal_values = list(map(max, zip(*policy_values.values(), strict=True)))
    return replace(mdp, start=[(0, mpq(1, 3)), (1, mpq(2, 3))]), optimal_values, policy_values


def step_machine(state, action):
    """`noise` affects only the reward of both actions, and `parity` is a function of `wear`."""
    wear = 0 if action == "repair" else min(state.wear + 1, 3)
    reward = state.noise + (-2 if action == "repair" else 4 - 2 * state.wear)
    return [("1/2", Machine(wear, noise, wear % 2), reward) for noise in (0, 1)]


def load_machine():
    return verify.load(step_machine, "9/10", start=[Machine(0, 0, 0)], actions=["run", "repair"])


@pytest.mark.parametrize("discount", [None, 1])
@pytest.mark.parametrize("start_only", [False, True])
@pytest.mark.usefixtures("certification")
def test_bounds_enclose_brute_force_loss(discount, start_only):
    merged_count = 0
    for seed in range(40):
        mdp, optimal_values, policy_values = solve_random_model(seed, discount)
        mdp, budget = replace(mdp), BUDGETS[seed % 5]  # a copy, without the cached properties of another test
        limit = mpq(budget[:-1]) / 100 * max(map(abs, optimal_values)) if "%" in budget else mpq(budget)
        result = verify.compress(mdp, max_loss=budget, start_only=start_only)

        weights = list(map(to_rational, result.weights.values()))
        lifted = compute_lifted_values(mdp, result.mdp.blocks, weights)
        worst = max(measure_loss(mdp, optimal_values, values, start_only) for values in lifted)
        at_least, at_most = to_rational(result.loss.at_least), to_rational(result.loss.at_most)
        assert at_least <= worst <= at_most <= to_rational(result.max_loss) <= limit, seed

        policy = tuple(mdp.actions.index(action) for action in result.policy.values())
        assert measure_loss(mdp, optimal_values, policy_values[policy], start_only) <= at_most
        fewest_actions = min(
            len(set(policy))
            for policy, values in policy_values.items()
            if measure_loss(mdp, optimal_values, values, start_only) <= limit
        )
        assert result.at_least <= fewest_actions <= result.size, seed
        merged_count += result.size < len(mdp.states)
    assert merged_count > 24


def test_compress_size_approximates_exhaustive_minimum():
    larger_count = 0
    for seed in range(60):
        mdp = generate_random_model(seed, max_states=5, max_actions=3)
        size = verify.compress(mdp, max_loss="1/10").size
        larger_count += any(
            verify.audit(mdp, dict(zip(mdp.states, block, strict=True)), tolerance="1/10").ok
            for block in enumerate_partitions(len(mdp.states))
            if max(block) + 1 < size
        )
    assert larger_count <= 1


@pytest.mark.parametrize("rewards", [(0, 1), (-1, 0, 1, mpq(1, 2)), (0, 0, 0, 0, 10**400), (1, 1 + mpq(1, 10**30))])
@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.usefixtures("certification")
def test_exact_audit_confirms_result(rewards, budget):
    for seed, size in enumerate([20, 40, 200]):
        mdp = build_model(generate_random_choices(random.Random(seed), size, rewards), mpq(9, 10))
        result = verify.compress(mdp, max_loss=budget)
        audit = verify.audit(result.mdp, tolerance=budget)
        assert audit.ok
        assert audit.loss.at_least <= result.loss.at_most <= audit.tolerance
        assert result.loss.at_least <= audit.loss.at_most


@pytest.mark.usefixtures("certification")
def test_compress_reduces_taxi_to_one_block_per_action():
    result = verify.compress(verify.load("domain:taxi"), max_loss=0)
    assert (result.size, result.minimal, result.loss.at_most) == (6, True, 0)
    assert verify.audit(result.mdp).safe


@pytest.mark.usefixtures("certification")
def test_compress_accepts_budget_equal_to_loss():
    mdp = verify.load(([[[1, 0], [0, 1]]] * 2, [[4, 0], [0, 1]]), "1/2", layout="ASS")
    assert verify.compress(mdp, max_loss=2).size == 1
    assert verify.compress(mdp, max_loss=2 - mpq(1, 10**30)).size == 2


def test_features_finds_smallest_safe_set():
    mdp = load_machine()
    result = verify.compress(mdp, max_loss=0, features=True)
    audits = [verify.audit(mdp, drop=names) for count in (1, 2, 3) for names in combinations(mdp.variables, count)]
    assert result.size == min(audit.size for audit in audits if audit.safe)
    assert result.dropped == ("noise", "parity")
    assert result.policy_table == (["wear", "action"], [(0, "run"), (1, "run"), (2, "repair"), (3, "repair")])
    assert result.abstract.variables == {"wear": [0, 1, 2, 3], "parity": [0, 1, 0, 1]}


@pytest.mark.parametrize("discount", [None, 1])
def test_features_result_passes_audit(discount):
    for seed in range(60):
        mdp = generate_random_model(seed, discount, max_states=6, max_actions=3)
        indices = range(len(mdp.states))
        mdp = replace(
            mdp, variables={"low": [i % 2 for i in indices], "high": [i // 2 for i in indices]}, start=[(0, mpq(1))]
        )
        options = {"start_only": seed % 2 == 1}
        result = verify.compress(mdp, max_loss=BUDGETS[seed % 5], features=True, **options)
        assert verify.audit(result.mdp, tolerance=BUDGETS[seed % 5], **options).ok, seed
        assert result.policy_table.columns == [*result.kept, "action"]


def test_interrupt_keeps_best_result():
    def interrupt_second_candidate(step):
        if step == "trying to drop noise, parity":
            raise KeyboardInterrupt

    with listening(interrupt_second_candidate):
        result = verify.compress(load_machine(), max_loss=0, features=True)
    assert (result.interrupted, result.dropped) == (True, ("noise",))
    assert verify.audit(result.mdp).safe


def test_interrupt_without_result_propagates():
    def interrupt_first_fit(step):
        if step.startswith("fitting"):
            raise KeyboardInterrupt

    with listening(interrupt_first_fit), pytest.raises(KeyboardInterrupt):
        verify.compress(load_machine(), max_loss=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_loss": -1}, "max_loss must be 0 or more"),
        ({"max_loss": None}, "max_loss must be a number"),
        ({"max_loss": 1, "features": True}, "features needs state variables"),
        ({"max_loss": 1, "start_only": True}, "needs a start state"),
    ],
)
def test_compress_rejects_invalid_arguments(options, message):
    with pytest.raises(verify.InputError, match=message):
        verify.compress(generate_random_model(0), **options)


@pytest.mark.usefixtures("certification")
def test_compress_rejects_model_without_values():
    with pytest.raises(verify.InputError, match="discount 1"):
        verify.compress(verify.load(([[[1]]], [[1]]), 1), max_loss=1)


def test_start_only_budget_needs_no_more_blocks_on_inventory():
    assert (
        verify.compress(
            verify.load(Path(__file__).parents[2] / "benchmarks/inventory.prism", 0.95, C=30),
            max_loss=2,
            start_only=True,
        ).size
        == 2
    )


@pytest.mark.parametrize("start_only", [False, True])
@pytest.mark.usefixtures("certification")
def test_zero_budget_separates_near_ties(start_only):
    def list_outcomes(state, action):
        return [(1, (state + 1) % 12, state + mpq(action == state % 2, 10**11))]

    mdp = verify.load(list_outcomes, "1/2", start=0, actions=[0, 1])
    result = verify.compress(mdp, max_loss=0, start_only=start_only)
    assert result.size == 2
    assert verify.audit(result.mdp).safe


def test_policy_table_headings_are_distinct():
    mdp = verify.load(
        lambda state, action: [(1, 1 - state, int(state == action))],
        "1/2",
        start=0,
        actions=[0, 1],
        variables=lambda state: {"action": state, "action_": 0},
    )
    table = verify.compress(mdp, max_loss=0).policy_table
    assert table == (["action", "action_", "action__"], [(0, 0, "0"), (1, 0, "1")])


def test_audit_takes_blocks_and_weights_of_compression():
    taxi = verify.load("domain:taxi")
    result = verify.compress(taxi, max_loss="1%")
    audit = verify.audit(taxi, result, tolerance="1%")
    assert audit.ok
    assert (audit.blocks, audit.mdp.weights) == (result.blocks, list(result.mdp.weights))


def test_compress_merges_bisimulation_if_refinement_fails():
    """Beside the reward of state 12, the other values look like 0, so refinement never separates the terminal state."""

    def list_outcomes(state, action):
        return [(1, state - 1, 10**12 if state == 12 else 1)] if action == "go" and state else [(1, state, 0)]

    result = verify.compress(verify.load(list_outcomes, 1, start=12, actions=["go", "wait"]), max_loss="1%")
    assert result.size <= 3
    assert verify.audit(result.mdp, tolerance="1%").ok
