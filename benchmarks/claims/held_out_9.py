"""Held-out false claims about finite MDPs, batch 9. The claims and their witnesses are model-written.

`WITNESSES` maps each claim id to an exact counterexample, which is not passed to the search.
"""

from itertools import combinations

from formulas import apply_bellman, bound_loss, build_mdp, get_mean_value, get_span

from verify.language import (
    AnyMdp,
    Example,
    Fraction,
    Natural,
    NonNegative,
    Positive,
    Probability,
    Setting,
    Tasks,
    Undiscounted,
    claim,
    count,
    define,
    distribution,
    distributions,
    exists,
    forall,
    given,
    homomorphism,
    implies,
    ite,
    kantorovich,
    ln,
    maximum,
    minimum,
    norm,
    options,
    partition,
    predicate,
    quantity,
    sequence,
    table,
    total,
    up_to,
)


def define_value_iteration(m, horizon):
    return sequence("U", up_to(horizon), m.states, start=0, step=lambda previous, k, s: apply_bellman(m, previous)(s))


def require_unit_costs(m, goal):
    return forall(m.pairs, lambda s, a: ite(s == goal, (m.R(s, a) == 0) & (m.P(s, a, s) == 1), m.R(s, a) == -1))


def require_equal_rewards(m):
    return m.phi.agrees(lambda s, t, a: m.R(s, a) == m.R(t, a))


def require_uniform_weights(phi, weights):
    return forall(phi.blocks, lambda b: forall(phi.members(b), lambda s: weights(b)(s) * count(phi.members(b)) == 1))


@claim("lazy-horizon-switch-count.false")
def claim_lazy_horizon_switch_count(m: AnyMdp, n: Natural):
    """With self-loop probabilities ≥ 1/2, two actions change order at most 2 |S| times as the horizon increases."""
    iterate = define_value_iteration(m, n)

    def get_gap(k, s, a, b):
        return m.backup(s, a, lambda t: iterate(k, t)) - m.backup(s, b, lambda t: iterate(k, t))

    def count_switches(s, a, b):
        return count(up_to(n).where(lambda k: (k < n) & (get_gap(k, s, a, b) * get_gap(k + 1, s, a, b) < 0)))

    return given(forall(m.pairs, lambda s, a: m.P(s, a, s) >= Fraction(1, 2))).then(
        forall(m.pairs, lambda s, a: forall(m.actions_of(s), lambda b: count_switches(s, a, b) <= 2 * count(m.states)))
    )


@claim("pointwise-discounting-bias.false")
def claim_pointwise_discounting_bias(m: Undiscounted, beta: Probability):
    """At γ = 1 with unit costs, discounting by β < 1 increases V*(s) by at most 10 (1 − β) V*(s)²."""
    goal, discounted = table("goal", values=m.states)(), m.derived("discounted", discount=beta)
    return given(m.discount == 1, beta < 1, require_unit_costs(m, goal)).then(
        forall(m.states, lambda s: discounted.V(s) - m.V(s) <= 10 * (1 - beta) * m.V(s) ** 2)
    )


@claim("path-coupling-lipschitz-value.false")
def claim_path_coupling_lipschitz_value(m: AnyMdp):
    """With 1-Lipschitz rewards and non-expansion on a connected graph of neighbors, V* is 1 / (1 − γ)-Lipschitz."""
    d, root = table("d", m.states, m.states, values=NonNegative), table("root", values=m.states)()
    depth = table("depth", m.states)
    is_metric = predicate(
        "d is a pseudometric",
        forall(m.states, m.states, m.states, lambda s, t, u: (d(s, s) == 0) & (d(s, t) <= d(s, u) + d(t, u))),
    )
    is_connected = predicate(
        "the pairs with d ≤ 1 form a connected graph",
        forall(m.states, lambda s: (s == root) | exists(m.states, lambda t: (d(s, t) <= 1) & (depth(t) < depth(s)))),
    )

    def is_locally_lipschitz(s, t, a):
        is_non_expansive = kantorovich(m.next(s, a), m.next(t, a), d) <= d(s, t)
        return (m.R(s, a) - m.R(t, a) <= d(s, t)) & implies(d(s, t) <= 1, is_non_expansive)

    return given(
        m.offers_everything, is_metric, is_connected, forall(m.states, m.states, m.actions, is_locally_lipschitz)
    ).then(forall(m.states, m.states, lambda s, t: m.V(s) - m.V(t) <= d(s, t) / (1 - m.discount)))


@claim("tasks-two-switch-local-optimum.false")
def claim_tasks_two_switch_local_optimum(family: Tasks):
    """For rewards in [0, 1], a policy that no switch in ≤ 2 states improves has 1/10 of the best mean value."""
    m = family.mdp
    pi = m.policy()

    def get_objective(policy):
        return total(m.states, lambda s: get_mean_value(family, policy, s))

    def is_neighbor(policy):
        return count(m.states.where(lambda s: policy(s) != pi(s))) <= 2

    return given(
        forall(family.tasks, lambda k: family(k).rewards_within(0, 1)),
        forall(m.policies, lambda rho: implies(is_neighbor(rho), get_objective(rho) <= get_objective(pi))),
    ).then(forall(m.policies, lambda rho: get_objective(rho) <= 10 * get_objective(pi)))


@claim("options-preserve-finite-convergence.false")
def claim_options_preserve_finite_convergence(m: AnyMdp, n: Natural):
    """If value iteration from 0 reaches V* in n updates, it also does when options are added to the actions."""
    omega, iterate = options(m), define_value_iteration(m, n)

    def update_iterate(previous, k, s):
        option_backup = maximum(omega.options_of(s), lambda o: omega.backup(s, o, previous))
        return maximum(apply_bellman(m, previous)(s), option_backup)

    augmented = sequence("W", up_to(n), m.states, start=0, step=update_iterate)
    return given(forall(m.states, lambda s: iterate(n, s) == m.V(s))).then(
        forall(m.states, lambda s: augmented(n, s) == m.V(s))
    )


@claim("homomorphism-transition-loss-constant.false")
def claim_homomorphism_transition_loss_constant(m: AnyMdp, image: AnyMdp, eps: NonNegative):
    """For rewards in [0, 1], a homomorphism with exact rewards and L1 error ε loses at most 0.9 γε / (1 − γ)²."""
    h, pi, image_pi = homomorphism(m, image), m.policy(), image.optimal_policy()
    bound = Fraction(9, 10) * m.discount * eps / (1 - m.discount) ** 2
    return given(m.rewards_within(0, 1), h.is_within(0, eps), h.is_lifting(pi, image_pi)).then(bound_loss(m, pi, bound))


@claim("prioritized-sweeping-residual.false")
def claim_prioritized_sweeping_residual(m: AnyMdp, n: Natural):
    """Updating a state of maximum Bellman residual at each step, from 0, keeps that residual within a factor of 4."""
    order = table("order", up_to(n), values=m.states)

    def update_iterate(previous, k, s):
        return ite(s == order(k - 1), apply_bellman(m, previous)(s), previous(s))

    iterate = sequence("U", up_to(n), m.states, start=0, step=update_iterate)
    residual = define(
        "residual", up_to(n), m.states, lambda k, s: abs(apply_bellman(m, lambda t: iterate(k, t))(s) - iterate(k, s))
    )
    return given(forall(up_to(n), m.states, lambda k, s: residual(k, s) <= residual(k, order(k)))).then(
        residual(n, order(n)) <= 4 * residual(0, order(0))
    )


@claim("inverse-model-bisimulation.false")
def claim_inverse_model_bisimulation(m: Setting):
    """In a deterministic MDP, a partition that preserves rewards and 1- and 2-step inverse models is a bisimulation."""
    phi = m.phi

    def can_enter_in_one_step(b, a, c):
        return exists(phi.members(b), lambda s: phi.mass(s, a, c) > 0)

    def can_enter_in_two_steps(b, a, c):
        return exists(phi.members(b), m.pairs, lambda s, t, second: m.P(s, a, t) * phi.mass(t, second, c) > 0)

    def is_action_identified(can_enter):
        return forall(phi.blocks, phi.blocks, lambda b, c: count(m.actions.where(lambda a: can_enter(b, a, c))) <= 1)

    return given(
        m.offers_everything,
        count(m.actions) >= 2,
        forall(m.pairs, lambda s, a: maximum(m.states, m.next(s, a)) == 1),
        require_equal_rewards(m),
        is_action_identified(can_enter_in_one_step),
        is_action_identified(can_enter_in_two_steps),
    ).then(phi.is_model)


@claim("two-policy-lumpability.false")
def claim_two_policy_lumpability(m: Setting):
    """Equal rewards and lumpability under the uniform policy and an optimal block policy give a Q* abstraction."""
    phi, pi = m.phi, m.optimal_policy()

    def is_lumpable(s, t, b):
        uniform_difference = total(m.actions, lambda a: phi.mass(s, a, b) - phi.mass(t, a, b))
        return (uniform_difference == 0) & (phi.mass(s, pi(s), b) == phi.mass(t, pi(t), b))

    return given(
        m.offers_everything,
        require_equal_rewards(m),
        forall(phi.pairs, lambda s, t: pi(s) == pi(t)),
        forall(phi.pairs, phi.blocks, is_lumpable),
    ).then(phi.is_q_star)


@claim("whittle-indexability-discount.false")
def claim_whittle_indexability_discount(m: AnyMdp, subsidy: Positive):
    """With two actions and γ ≤ 0.55, an optimal passive action stays optimal when it is subsidized in every state."""
    passive = table("passive", values=m.actions)()
    subsidized = m.derived("subsidized", reward=lambda s, a: m.R(s, a) + ite(a == passive, subsidy, 0))
    return given(m.offers_everything, count(m.actions) == 2, m.discount <= Fraction(11, 20)).then(
        forall(m.states, lambda s: implies(m.is_best(s, passive), subsidized.is_best(s, passive)))
    )


@claim("exploration-rate-doubling.false")
def claim_exploration_rate_doubling(m: AnyMdp, eps: Probability):
    """Doubling the exploration rate ε ≤ 1/2 of an optimal policy multiplies its loss in a state by at most 10."""
    pi = m.optimal_policy()

    def define_value(name, rate):
        def build_equation(value, s):
            exploration = total(m.actions, lambda a: m.backup(s, a, value)) / count(m.actions)
            return (1 - rate) * m.backup(s, pi(s), value) + rate * exploration

        return quantity(name, m.states, build_equation)

    value, doubled_value = define_value("U", eps), define_value("W", 2 * eps)
    return given(m.offers_everything, eps <= Fraction(1, 2)).then(
        forall(m.states, lambda s: m.V(s) - doubled_value(s) <= 10 * (m.V(s) - value(s)))
    )


@claim("occupancy-divergence-constant.false")
def claim_occupancy_divergence_constant(m: AnyMdp):
    """With action probabilities ≥ 1/4, the KL divergence of two occupancies is ≤ 10 times the policies' maximum KL."""
    sigma, rho, mu = m.stochastic_policy(), m.stochastic_policy("ρ"), distribution("μ", m.states)

    def get_divergence(outcomes, p, q):
        return total(outcomes, lambda x: p(x) * ln(p(x) / q(x)))

    policy_divergence = maximum(m.states, lambda s: get_divergence(m.actions_of(s), sigma(s), rho(s)))
    return given(
        forall(m.states, lambda s: mu(s) > 0),
        forall(m.pairs, lambda s, a: minimum(sigma(s)(a), rho(s)(a)) >= Fraction(1, 4)),
    ).then(get_divergence(m.states, m.occupancy(sigma, mu), m.occupancy(rho, mu)) <= 10 * policy_divergence)


@claim("relaxed-flow-constraints.false")
def claim_relaxed_flow_constraints(m: AnyMdp, eps: NonNegative):
    """Relaxing each flow constraint of the occupancy LP by ε increases its optimum by at most 2.5 ε span(V*)."""
    mu = distribution("μ", m.states)

    def get_violation(c, t):
        return c.first(t) - m.discount * c.avg(lambda s, a: m.P(s, a, t)) - (1 - m.discount) * mu(t)

    feasible = distributions(m.states, m.actions).where(lambda c: norm(m.states, lambda t: get_violation(c, t)) <= eps)
    return given(m.offers_everything).then(
        maximum(feasible, lambda c: c.avg(m.R))
        <= (1 - m.discount) * mu.avg(m.V) + Fraction(5, 2) * eps * get_span(m, m.V)
    )


@claim("refinement-evaluation-error.false")
def claim_refinement_evaluation_error(m: Setting):
    """On a doubly stochastic chain with uniform weights, refinement multiplies the squared value error by ≤ 3/2."""
    coarse = partition(m, "ψ")
    coarse_weights = coarse.weights()

    def get_squared_error(phi, abstract):
        return total(m.states, lambda s: (abstract.V(phi(s)) - m.V(s)) ** 2)

    return given(
        count(m.actions) == 1,
        forall(m.states, lambda t: total(m.pairs, lambda s, a: m.P(s, a, t)) == 1),
        m.phi.finer_than(coarse),
        require_uniform_weights(m.phi, m.weights),
        require_uniform_weights(coarse, coarse_weights),
    ).then(2 * get_squared_error(m.phi, m.abstract) <= 3 * get_squared_error(coarse, coarse.quotient(coarse_weights)))


@claim("deterministic-policy-value-equivalence.false")
def claim_deterministic_policy_value_equivalence(m: AnyMdp):
    """Two positive transition models that agree on every deterministic policy's value agree on stochastic policies."""
    model, sigma = m.variant("2", transitions=True), m.stochastic_policy()

    def has_equal_values(policy):
        return forall(m.states, lambda s: m.V_pi(policy, s) == model.V_pi(policy, s))

    return given(
        forall(m.pairs, m.states, lambda s, a, t: (m.P(s, a, t) > 0) & (model.P(s, a, t) > 0)),
        forall(m.policies, has_equal_values),
    ).then(has_equal_values(sigma))


@claim("acyclic-block-options-convergence.false")
def claim_acyclic_block_options_convergence(m: Setting, n: Natural):
    """In an acyclic MDP, value iteration over block options converges in twice as many updates as there are blocks."""
    omega, rank = options(m.phi), table("rank", m.states)

    def update_iterate(previous, k, s):
        return maximum(omega.options_of(s), lambda o: omega.backup(s, o, previous))

    def is_terminal(s):
        return forall(m.actions_of(s), lambda a: (m.P(s, a, s) == 1) & (m.R(s, a) == 0))

    iterate = sequence("W", up_to(n), m.states, start=0, step=update_iterate)
    is_acyclic = predicate(
        "transitions decrease the rank",
        forall(m.pairs, m.states, lambda s, a, t: is_terminal(s) | (m.P(s, a, t) == 0) | (rank(t) < rank(s))),
    )
    return given(is_acyclic, n >= 2 * m.phi.size).then(forall(m.states, lambda s: iterate(n, s) == omega.V(s)))


@claim("pair-aggregation-total-cost.false")
def claim_pair_aggregation_total_cost(m: Undiscounted):
    """At γ = 1 with unit costs, merging pairs of non-goal states uniformly at most triples a chain's maximum cost."""
    phi, goal = m.phi, table("goal", values=m.states)()
    return given(
        m.discount == 1,
        count(m.actions) == 1,
        require_unit_costs(m, goal),
        forall(m.states, lambda s: count(phi.block_of(s)) <= ite(s == goal, 1, 2)),
        require_uniform_weights(phi, m.weights),
    ).then(norm(phi.blocks, m.abstract.V) <= 3 * norm(m.states, m.V))


@claim("block-hitting-triangle-inequality.false")
def claim_block_hitting_triangle_inequality(m: Setting):
    """On a symmetric chain, mean discounted hitting times of blocks satisfy the triangle inequality up to factor 2."""
    phi, pi = m.phi, m.policy()

    def build_equation(time, b, s):
        return ite(phi(s) == b, 0, 1 + m.discount * m.next(s, pi(s)).avg(lambda t: time(b, t)))

    hitting_time = quantity("T", phi.blocks, m.states, build_equation)
    d = define(
        "d",
        phi.blocks,
        phi.blocks,
        lambda b, c: total(phi.members(b), lambda s: hitting_time(c, s)) / count(phi.members(b)),
    )
    return given(forall(m.states, m.states, lambda s, t: m.P(s, pi(s), t) == m.P(t, pi(t), s))).then(
        forall(phi.blocks, phi.blocks, phi.blocks, lambda b, c, e: d(b, e) <= 2 * (d(b, c) + d(c, e)))
    )


@claim("finite-horizon-value-abstraction.false")
def claim_finite_horizon_value_abstraction(m: Setting, n: Natural):
    """If rewards and the optimal values of all horizons up to n ≥ 4 |S| are constant on blocks, so is V*."""
    iterate = define_value_iteration(m, n)
    return given(
        require_equal_rewards(m),
        n >= 4 * count(m.states),
        forall(up_to(n), m.phi.pairs, lambda k, s, t: iterate(k, s) == iterate(k, t)),
    ).then(forall(m.phi.pairs, lambda s, t: m.V(s) == m.V(t)))


@claim("redundant-action-pair.false")
def claim_redundant_action_pair(m: AnyMdp, eps: NonNegative):
    """If removing any one of at least 4 actions loses at most ε, removing some two loses at most 10ε."""

    def build_equation(value, a, b, s):
        remaining = m.actions.where(lambda c: (c != a) & (c != b))
        return maximum(remaining, lambda c: m.backup(s, c, lambda t: value(a, b, t)))

    pruned_value = quantity("U", m.actions, m.actions, m.states, build_equation)

    def get_loss(a, b):
        return maximum(m.states, lambda s: m.V(s) - pruned_value(a, b, s))

    return given(m.offers_everything, count(m.actions) >= 4, forall(m.actions, lambda a: get_loss(a, a) <= eps)).then(
        exists(m.actions, m.actions, lambda a, b: (a != b) & (get_loss(a, b) <= 10 * eps))
    )


def build_absorption_model(first_target, second_target):
    """Build an MDP in which action i of state 0 enters the i-th target with probability 1/10000, or stays."""
    first, second = ({0: "9999/10000", target: "1/10000"} for target in (first_target, second_target))
    return build_mdp("99/100", [[("1/2", first), ("5098/10000", second)], [(0, 1)], [(1, 2)]])


def build_symmetric_chain(edges, blocks):
    """Build a chain that crosses each edge (s, t) in either direction with probability `edges[s, t]`, or stays."""
    rows = [{} for _ in blocks]
    for (s, t), probability in edges.items():
        rows[s][t] = rows[t][s] = probability
    return build_mdp("999/1000", [[(0, row | {s: 1 - sum(row.values())})] for s, row in enumerate(rows)], blocks)


HALF, THIRD = Fraction(1, 2), Fraction(1, 3)
UNIFORM_SUCCESSORS = dict.fromkeys(range(3), THIRD)

WITNESSES = {
    # The reward 19800/30001 cancels the limit of the gap in state 3, whose remainder oscillates with period 6.
    "lazy-horizon-switch-count.false": Example(
        [
            build_mdp(
                "99/100",
                [[(int(s == 0), {s: HALF, (s + 1) % 3: HALF})] for s in range(3)]
                + [[(0, {0: HALF, 3: HALF}), ("19800/30001", {1: HALF, 3: HALF})]],
            )
        ],
        {"n": 30},
    ),
    "pointwise-discounting-bias.false": Example(
        [build_mdp(1, [[(-1, {1: "1/100", 2: "99/100"})], [(-1, {1: "99/100", 2: "1/100"})], [(0, 2)]])],
        {"beta": "999/1000", "goal": 2},
    ),
    # The metric is that of a 5-cycle whose edge between states 4 and 0 has length 11/10.
    "path-coupling-lipschitz-value.false": Example(
        [build_mdp("9/10", [[(min(s, 4 - s), min(s, 2))] for s in range(5)])],
        {
            "d": [[min(abs(s - t), Fraction(51, 10) - abs(s - t)) for t in range(5)] for s in range(5)],
            "root": 0,
            "depth": list(range(5)),
        },
    ),
    "tasks-two-switch-local-optimum.false": Example(
        [
            build_mdp("999/1000", [[(1, 3), (HALF, (s + 1) % 3)] for s in range(3)] + [[(0, 3)]]),
            build_mdp("999/1000", [[(1, 3), (0, 3)]] * 3 + [[(0, 3)]]),
        ],
        {"D": [HALF, HALF]},
    ),
    "options-preserve-finite-convergence.false": Example(
        [build_mdp("9/10", [[(reward, {0: HALF, 1: HALF})] for reward in (1, -1)])],
        {"n": 2, "π_O": [[[1], [1]]], "I_O": [[True], [True]], "β_O": [[0], [1]]},
    ),
    "homomorphism-transition-loss-constant.false": Example(
        [build_absorption_model(1, 2), build_absorption_model(2, 1)],
        {"eps": "1/5000", "f_h": [0, 1, 2], "g_h": [[0, 1], [0, 0], [0, 0]]},
    ),
    "prioritized-sweeping-residual.false": Example(
        [build_mdp("99/100", [[(1, max(s - 1, 0))] for s in range(5)])], {"n": 4, "order": list(range(5))}
    ),
    # States 0 to 3 store the last two actions. States 4 and 5 duplicate state 0, but only state 5 enters state 4.
    "inverse-model-bisimulation.false": Example(
        [
            build_mdp(
                "1/2",
                [[(int(s == 4), 2 * s % 4 + a) for a in range(2)] for s in range(5)] + [[(0, 4), (0, 1)]],
                [0, 1, 2, 3, 4, 0],
            )
        ]
    ),
    "two-policy-lumpability.false": Example(
        [build_mdp("1/2", [[(1, 0), (0, 0), (0, 2)], [(1, 0), (0, 2), (0, 0)], [(0, 2)] * 3], [0, 0, 1])]
    ),
    "whittle-indexability-discount.false": Example(
        [build_mdp("11/20", [[(0, 2), ("109/10", 1)], [(0, 1)] * 2, [(0, 2), (9, 2)]])], {"subsidy": 1, "passive": 0}
    ),
    "exploration-rate-doubling.false": Example(
        [build_mdp("9/10", [[(0, 0), (-int(s == 3), (s + 1) % 4)] for s in range(4)])], {"eps": "1/100"}
    ),
    "occupancy-divergence-constant.false": Example(
        [build_mdp("999/1000", [[(0, max(s - 1, 0)), (0, min(s + 1, 5))] for s in range(6)])],
        {"σ": [["51/100", "49/100"]] * 6, "ρ": [[HALF, HALF]] * 6, "μ": ["1/6"] * 6},
    ),
    "relaxed-flow-constraints.false": Example(
        [build_mdp("1/2", [[(s % 2, s)] for s in range(6)])], {"eps": "1/100", "μ": ["1/6"] * 6}
    ),
    "refinement-evaluation-error.false": Example(
        [build_mdp("99/100", [[(s // 3, (s + 1) % 6)] for s in range(6)])],
        {
            "ψ": [0] * 6,
            "w": [["1/6"] * 6],
            "φ": [0, 0, 0, 1, 1, 1],
            "w′": [[THIRD] * 3 + [0] * 3, [0] * 3 + [THIRD] * 3],
        },
    ),
    "deterministic-policy-value-equivalence.false": Example(
        [build_mdp("1/2", [[(reward, UNIFORM_SUCCESSORS) for reward in row] for row in ((0, 1), (1,), (-1,))])],
        {"P_2": [[[HALF, "1/4", "1/4"], [THIRD] * 3]] + [[[THIRD] * 3] * 2] * 2, "σ": [[HALF, HALF], [1, 0], [1, 0]]},
    ),
    "acyclic-block-options-convergence.false": Example(
        [build_mdp("1/2", [[(int(s == 1), max(s - 1, 0))] for s in range(6)], [0, 1] * 3)],
        {"n": 4, "rank": list(range(6)), "π_O": [[[1]] * 6] * 2, "block_O": [0, 1]},
    ),
    "pair-aggregation-total-cost.false": Example(
        [
            build_mdp(
                1,
                [[(-1, {0: "99/100", 2: "1/100"})], [(-1, 0)], [(-1, 4)], [(-1, 0)], [(0, 4)]],
                [0, 0, 1, 1, 2],
                [HALF] * 4 + [1],
            )
        ],
        {"goal": 4},
    ),
    "block-hitting-triangle-inequality.false": Example(
        [
            build_symmetric_chain(
                {(0, 1): THIRD, (1, 2): Fraction(1, 1000), (2, 4): THIRD, (3, 4): THIRD}, [0, 1, 1, 1, 2]
            )
        ]
    ),
    "finite-horizon-value-abstraction.false": Example(
        [build_mdp("999/1000", [[("99/100", 0), (0, 2)], [("99/100", 1), (0, 1)], [(1, 2)] * 2], [0, 0, 1])], {"n": 12}
    ),
    "redundant-action-pair.false": Example(
        [
            build_mdp(
                "1/2", [[(int(a in pair), s) for a in range(4)] for s, pair in enumerate(combinations(range(4), 2))]
            )
        ],
        {"eps": "1/10"},
    ),
}
