"""Held-out false claims about finite MDPs, batch 10. The claims and their witnesses are model-written.

`WITNESSES` maps each claim id to an exact counterexample, which is not passed to the search.
"""

from itertools import pairwise

from formulas import apply_bellman, build_mdp, get_mean_value, get_span, is_stationary

from verify.language import (
    AnyMdp,
    Example,
    Fraction,
    Natural,
    NonNegative,
    Probability,
    Setting,
    Tasks,
    Undiscounted,
    all_of,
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
    labellings,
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


def require_uniform_weights(m):
    return forall(m.states, lambda s: m.weights(m.phi(s))(s) * count(m.phi.block_of(s)) == 1)


def define_value_iteration(m, n):
    return sequence("U", up_to(n), m.states, start=0, step=lambda previous, k, s: apply_bellman(m, previous)(s))


@claim("three-policy-iterations-progress.false")
def claim_three_policy_iterations_progress(m: AnyMdp):
    """Three steps of policy iteration, each with a unique greedy policy, reduce the maximum loss by at least 1/10."""
    policies = [m.policy(f"π{index}") for index in range(4)]

    def require_improvement(old, new):
        return forall(m.pairs, lambda s, a: (a == new(s)) | (m.Q_pi(old, s, a) < m.Q_pi(old, s, new(s))))

    def get_loss(policy):
        return maximum(m.states, lambda s: m.V(s) - m.V_pi(policy, s))

    return given(*(require_improvement(old, new) for old, new in pairwise(policies))).then(
        get_loss(policies[-1]) <= Fraction(9, 10) * get_loss(policies[0])
    )


@claim("metric-aggregation-uniform-constant.false")
def claim_metric_aggregation_uniform_constant(m: Setting, eps: NonNegative):
    """With uniform weights, blocks of bisimulation diameter ≤ ε change V* by at most 3ε / (4 (1 − γ))."""

    def build_equation(metric, s, t):
        return maximum(
            m.actions,
            lambda a: abs(m.R(s, a) - m.R(t, a)) + m.discount * kantorovich(m.next(s, a), m.next(t, a), metric),
        )

    distance = quantity("d", m.states, m.states, build_equation)
    return given(
        m.offers_everything, require_uniform_weights(m), forall(m.phi.pairs, lambda s, t: distance(s, t) <= eps)
    ).then(norm(m.states, lambda s: m.abstract.V(m.phi(s)) - m.V(s)) <= 3 * eps / (4 * (1 - m.discount)))


@claim("tasks-two-policy-cover.false")
def claim_tasks_two_policy_cover(family: Tasks):
    """With two actions, if two of any three tasks share an optimal policy, two policies cover all tasks optimally."""
    m, tasks = family.mdp, family.tasks

    def share_policy(j, k):
        return forall(
            m.states, lambda s: exists(m.actions_of(s), lambda a: family(j).is_best(s, a) & family(k).is_best(s, a))
        )

    def is_cover(pi, rho):
        def is_optimal(policy, k):
            return forall(m.states, lambda s: family(k).is_best(s, policy(s)))

        return forall(tasks, lambda k: is_optimal(pi, k) | is_optimal(rho, k))

    return given(
        count(m.actions) == 2,
        forall(tasks, tasks, tasks, lambda i, j, k: share_policy(i, j) | share_policy(j, k) | share_policy(i, k)),
    ).then(exists(m.policies, m.policies, is_cover))


@claim("reward-prefix-identification.false")
def claim_reward_prefix_identification(m: AnyMdp, n: Natural):
    """Two transition models with equal expected rewards from a state at steps 0 to n > |S| give it the same value."""
    second, pi, start = m.variant("2", transitions=True), m.policy(), table("start", values=m.states)()

    def define_expected_reward(name, model):
        return sequence(
            name,
            up_to(n),
            m.states,
            start=lambda s: m.R(s, pi(s)),
            step=lambda previous, k, s: model.next(s, pi(s)).avg(previous),
        )

    first_reward, second_reward = define_expected_reward("E", m), define_expected_reward("F", second)
    return given(
        n >= count(m.states) + 1, forall(up_to(n), lambda k: first_reward(k, start) == second_reward(k, start))
    ).then(m.V_pi(pi, start) == second.V_pi(pi, start))


@claim("option-termination-interpolation.false")
def claim_option_termination_interpolation(m: AnyMdp, beta: Probability):
    """For rewards in [0, 1], a constant termination β loses at most 0.9 / (1 − γ) against the worse of β = 0 and 1."""
    omega = options(m)
    mu = omega.policy()

    def compute_backup(s, o, value):
        return omega.action(s, o).avg(lambda a: m.backup(s, a, value))

    committed = quantity("C", m.states, omega.options, lambda value, s, o: compute_backup(s, o, lambda t: value(t, o)))
    reselected = quantity("U", m.states, lambda value, s: compute_backup(s, mu(s), value))

    def get_loss(s):
        return minimum(committed(s, mu(s)), reselected(s)) - omega.V_pi(mu, s)

    return given(
        m.rewards_within(0, 1), forall(m.states, omega.options, lambda s, o: omega.termination(s, o) == beta)
    ).then(forall(m.states, lambda s: get_loss(s) <= Fraction(9, 10) / (1 - m.discount)))


@claim("symmetry-order.false")
def claim_symmetry_order(m: AnyMdp, n: Natural):
    """If all transition probabilities are positive, the state map of an automorphism has order at most |S|."""
    h = homomorphism(m, m)
    power = sequence(
        "power",
        up_to(n),
        m.states,
        m.states,
        start=lambda s, t: ite(s == t, 1, 0),
        step=lambda previous, k, s, t: previous(h(s), t),
    )
    return given(n >= count(m.states), forall(m.pairs, m.states, lambda s, a, t: m.P(s, a, t) > 0), h.is_exact).then(
        exists(up_to(n), lambda k: (k >= 1) & forall(m.states, lambda s: power(k, s, s) == 1))
    )


@claim("undiscounted-value-iteration-limit.false")
def claim_undiscounted_value_iteration_limit(m: Undiscounted, n: Natural):
    """At γ = 1 with self-loops only at the goal, a fixed point that value iteration reaches from 0 is V*."""
    goal, iterate = table("goal", values=m.states)(), define_value_iteration(m, n)
    return given(
        m.discount == 1,
        forall(m.pairs, lambda s, a: m.P(s, a, s) == ite(s == goal, 1, 0)),
        forall(m.actions_of(goal), lambda a: m.R(goal, a) == 0),
        forall(m.states, lambda s: apply_bellman(m, lambda t: iterate(n, t))(s) == iterate(n, s)),
    ).then(forall(m.states, lambda s: iterate(n, s) == m.V(s)))


@claim("determinization-cost-ratio.false")
def claim_determinization_cost_ratio(m: Undiscounted):
    """With unit costs and intended successors of probability ≥ 3/4, ‖V*‖ is at most 5/2 of the determinized ‖V*‖."""
    goal, successor = table("goal", values=m.states)(), table("successor", m.pairs, values=m.states)
    determinized = m.derived("determinized", next=successor)
    return given(
        m.discount == 1,
        forall(m.pairs, lambda s, a: m.R(s, a) == ite(s == goal, 0, -1)),
        forall(m.actions_of(goal), lambda a: m.P(goal, a, goal) == 1),
        forall(m.pairs, lambda s, a: m.P(s, a, successor(s, a)) >= Fraction(3, 4)),
    ).then(norm(m.states, m.V) <= Fraction(5, 2) * norm(m.states, determinized.V))


@claim("singular-chain-redundant-state.false")
def claim_singular_chain_redundant_state(m: AnyMdp):
    """If a chain maps two distributions to the same one, some state's transition row is a mixture of the others."""
    pi, mu, nu = m.policy(), distribution("μ", m.states), distribution("ν", m.states)

    def get_inflow(source, t):
        return source.avg(lambda s: m.P(s, pi(s), t))

    def is_redundant(s):
        return exists(
            distributions(m.states),
            lambda p: (p(s) == 0) & forall(m.states, lambda t: get_inflow(p, t) == m.P(s, pi(s), t)),
        )

    return given(mu.distance(nu) > 0, forall(m.states, lambda t: get_inflow(mu, t) == get_inflow(nu, t))).then(
        exists(m.states, is_redundant)
    )


@claim("hausdorff-quotient-lipschitz.false")
def claim_hausdorff_quotient_lipschitz(m: Setting):
    """On the line, a bisimulation quotient of a 1/2-Lipschitz kernel is 2-Lipschitz in the Hausdorff distance."""
    phi, position = m.phi, table("x", m.states)

    def get_distance(s, t):
        return abs(position(s) - position(t))

    def get_excess(s, t):
        return maximum(phi.block_of(s), lambda u: minimum(phi.block_of(t), lambda v: get_distance(u, v)))

    def require_lipschitz(metric, constant):
        return forall(
            m.states,
            m.states,
            m.actions,
            lambda s, t, a: kantorovich(m.next(s, a), m.next(t, a), metric) <= constant * metric(s, t),
        )

    hausdorff = define("H", m.states, m.states, lambda s, t: maximum(get_excess(s, t), get_excess(t, s)))
    return given(m.offers_everything, phi.is_model, require_lipschitz(get_distance, Fraction(1, 2))).then(
        require_lipschitz(hausdorff, 2)
    )


@claim("on-policy-aggregation-factor.false")
def claim_on_policy_aggregation_factor(m: Setting):
    """With weights from a stationary μ, a chain's abstract value has at most 10 times the least L2(μ) error."""
    pi, mu, phi = m.policy(), distribution("μ", m.states), m.phi

    def get_squared_error(block_value):
        return mu.avg(lambda s: (block_value(phi(s)) - m.V(s)) ** 2)

    return given(
        count(m.actions) == 1,
        is_stationary(m, pi, mu),
        forall(m.states, lambda s: m.weights(phi(s))(s) * total(phi.block_of(s), mu) == mu(s)),
    ).then(get_squared_error(m.abstract.V) <= 100 * get_squared_error(lambda b: m.weights(b).avg(m.V)))


@claim("abstract-return-variance.false")
def claim_abstract_return_variance(m: Setting):
    """With uniform weights, a Q*-irrelevance abstraction multiplies the maximum return variance by at most 10."""

    def get_maximum_variance(name, model, policy):
        def build_equation(variance, s):
            successors = model.next(s, policy(s))
            mean = successors.avg(model.V)
            return m.discount**2 * successors.avg(lambda t: (model.V(t) - mean) ** 2 + variance(t))

        return maximum(model.states, quantity(name, model.states, build_equation))

    ground = get_maximum_variance("ground variance", m, m.phi.lift(m.abstract_policy))
    abstract = get_maximum_variance("abstract variance", m.abstract, m.abstract_policy)
    return given(m.phi.is_q_star, require_uniform_weights(m)).then(abstract <= 10 * ground)


@claim("red-black-value-iteration.false")
def claim_red_black_value_iteration(m: AnyMdp, n: Natural):
    """After n ≥ 3 sweeps from 0, red-black Gauss–Seidel has at most 100 times the error of synchronous updates."""
    is_red = table("red", m.states, values=bool)

    def apply_sweep(previous, k, s):
        update = apply_bellman(m, previous)
        return ite(is_red(s), update(s), apply_bellman(m, lambda t: ite(is_red(t), update(t), previous(t)))(s))

    def get_error(iterate):
        return norm(m.states, lambda s: iterate(n, s) - m.V(s))

    in_place = sequence("G", up_to(n), m.states, start=0, step=apply_sweep)
    return given(n >= 3).then(get_error(in_place) <= 100 * get_error(define_value_iteration(m, n)))


@claim("reward-and-advantage-abstraction.false")
def claim_reward_and_advantage_abstraction(m: Setting):
    """Uniformly merging states with equal rewards in [0, 1] and equal advantages loses at most 1 / (2 (1 − γ))."""
    return given(
        m.rewards_within(0, 1),
        require_uniform_weights(m),
        m.phi.agrees(lambda s, t, a: (m.R(s, a) == m.R(t, a)) & (m.Q(s, a) - m.V(s) == m.Q(t, a) - m.V(t))),
    ).then(forall(m.states, lambda s: m.loss(s) <= 1 / (2 * (1 - m.discount))))


@claim("alternating-mixing-policies.false")
def claim_alternating_mixing_policies(m: AnyMdp):
    """For rewards in [0, 1], alternating two policies that each mix to uniform in two steps has a value span ≤ 10."""
    pi, rho = m.policy(), m.policy("ρ")

    def require_mixing(policy):
        return forall(
            m.states,
            m.states,
            lambda s, u: m.next(s, policy(s)).avg(lambda t: m.P(t, policy(t), u)) * count(m.states) == 1,
        )

    alternating = quantity("U", m.states, lambda value, s: m.backup(s, pi(s), lambda t: m.backup(t, rho(t), value)))
    return given(m.rewards_within(0, 1), require_mixing(pi), require_mixing(rho)).then(get_span(m, alternating) <= 10)


@claim("approximate-abstraction-join.false")
def claim_approximate_abstraction_join(m: AnyMdp, eps: NonNegative):
    """The finest common coarsening of two Q*-ε abstractions is a Q*-4ε abstraction."""
    phi, psi, join = partition(m, "φ"), partition(m, "ψ"), partition(m, "χ")

    def is_constant_on(blocks, label):
        return forall(blocks.pairs, lambda s, t: label(s) == label(t))

    is_finest = forall(
        labellings(m),
        lambda label: implies(is_constant_on(phi, label) & is_constant_on(psi, label), is_constant_on(join, label)),
    )
    return given(
        phi.q_star_within(eps),
        psi.q_star_within(eps),
        predicate("χ is the join of φ and ψ", all_of(phi.finer_than(join), psi.finer_than(join), is_finest)),
    ).then(join.q_star_within(4 * eps))


@claim("damped-value-iteration-rate.false")
def claim_damped_value_iteration_rate(m: AnyMdp, n: Natural):
    """After n updates from 0 with step size 1/2, the Bellman residual is at most 4 ‖V*‖ / (n + 1)."""
    iterate = sequence(
        "U", up_to(n), m.states, start=0, step=lambda previous, k, s: (previous(s) + apply_bellman(m, previous)(s)) / 2
    )
    residual = norm(m.states, lambda s: apply_bellman(m, lambda t: iterate(n, t))(s) - iterate(n, s))
    return residual <= 4 * norm(m.states, m.V) / (n + 1)


@claim("stationarity-residual-bound.false")
def claim_stationarity_residual_bound(m: AnyMdp):
    """If positive probabilities are ≥ 1/4, a stationary distribution lies within 10 |S|² ‖μP − μ‖₁ of any μ."""
    pi, mu = m.policy(), distribution("μ", m.states)
    residual = total(m.states, lambda t: abs(mu.avg(lambda s: m.P(s, pi(s), t)) - mu(t)))
    radius = 10 * count(m.states) ** 2 * residual
    return given(forall(m.pairs, m.states, lambda s, a, t: implies(m.P(s, a, t) > 0, 4 * m.P(s, a, t) >= 1))).then(
        exists(distributions(m.states), lambda p: is_stationary(m, pi, p) & (p.distance(mu) <= radius))
    )


@claim("tasks-uncorrelated-transitions.false")
def claim_tasks_uncorrelated_transitions(family: Tasks):
    """For acyclic tasks with shared rewards and pairwise uncorrelated rows, the mean model's V^π is the mean V^π."""
    m, get_mean = family.mdp, family.distribution.avg
    pi, rank = m.policy(), table("rank", m.states)

    def get_probability(k, s, t):
        return family(k).P(s, pi(s), t)

    mean = define("mean", m.states, m.states, lambda s, t: get_mean(lambda k: get_probability(k, s, t)))

    def are_uncorrelated(s, t, u, v):
        return get_mean(lambda k: get_probability(k, s, t) * get_probability(k, u, v)) == mean(s, t) * mean(u, v)

    value = quantity("U", m.states, lambda value, s: get_mean(lambda k: family(k).backup(s, pi(s), value)))
    return given(
        forall(family.tasks, family.tasks, m.pairs, lambda j, k, s, a: family(j).R(s, a) == family(k).R(s, a)),
        forall(m.states, m.states, lambda s, t: (mean(s, t) == 0) | (mean(s, s) == 1) | (rank(s) < rank(t))),
        forall(m.states, m.states, m.states, m.states, lambda s, t, u, v: (s == u) | are_uncorrelated(s, t, u, v)),
    ).then(forall(m.states, lambda s: value(s) == get_mean_value(family, pi, s)))


@claim("trust-region-remainder-constant.false")
def claim_trust_region_remainder_constant(m: AnyMdp, alpha: Probability):
    """For policies within α in total variation, the surrogate objective's error is ≤ 3.5 γ α² ‖A‖ / (1 − γ)²."""
    sigma, rho = m.stochastic_policy(), m.stochastic_policy("ρ")
    advantage = define("A", m.pairs, lambda s, a: m.Q_pi(sigma, s, a) - m.V_pi(sigma, s))
    bound = Fraction(7, 2) * m.discount * alpha**2 * norm(m.pairs, advantage) / (1 - m.discount) ** 2

    def get_surrogate(s):
        gain = m.occupancy(sigma, s).avg(lambda t: rho(t).avg(lambda a: advantage(t, a)))
        return m.V_pi(sigma, s) + gain / (1 - m.discount)

    return given(forall(m.states, lambda s: sigma(s).distance(rho(s)) <= 2 * alpha)).then(
        forall(m.states, lambda s: abs(m.V_pi(rho, s) - get_surrogate(s)) <= bound)
    )


def build_uniform_row(*states):
    return dict.fromkeys(states, Fraction(1, len(states)))


def build_reset_chain(discount, reward, length, probability):
    """Build a chain that advances with `probability` and otherwise resets to 0, until the absorbing state `length`."""
    rows = [[(reward, {0: 1 - probability, s + 1: probability})] for s in range(length)]
    return build_mdp(discount, [*rows, [(0, length)]])


WITNESSES = {
    "three-policy-iterations-progress.false": Example(
        [build_mdp("99/100", [*([(0, s), ("-1/100", s + 1)] for s in range(4)), [(1, 4)]])],
        {f"π{step}": [int(4 - step <= s < 4) for s in range(5)] for step in range(4)},
    ),
    "metric-aggregation-uniform-constant.false": Example(
        [build_mdp("9/10", [[(int(s > 0), 0)] for s in range(5)], [0] * 5, ["1/5"] * 5)], {"eps": 1}
    ),
    # The pairs of tasks with no common optimal policy form a cycle of length 5.
    "tasks-two-policy-cover.false": Example(
        [
            build_mdp("1/2", [[(0, s), (reward, s)] for s, reward in enumerate(rewards)])
            for rewards in ((-1, 0, -1), (1, 0, 0), (-1, -1, 0), (0, 1, 0), (0, -1, 1))
        ],
    ),
    "reward-prefix-identification.false": Example(
        [build_mdp("1/2", [[(0, 1)], [(0, 2)], [(0, 3)], [(1, successor)]]) for successor in (0, 1)],
        {"n": 5, "start": 0},
    ),
    "option-termination-interpolation.false": Example(
        [build_mdp("999/1000", [[(1, 1), (0, 2)], [(1, 0)] * 2, [(0, 2)] * 2])],
        {
            "beta": "1/2",
            "π_O": [[[1, 0]] * 3, [[0, 1]] * 3],
            "I_O": [[True, False], [False, True], [True, False]],
            "β_O": [["1/2", "1/2"]] * 3,
        },
    ),
    "symmetry-order.false": Example(
        [build_mdp("1/2", [[(int(s < 2), build_uniform_row(*range(5)))] for s in range(5)])],
        {"n": 5, "f_h": [1, 0, 3, 4, 2], "g_h": [[0]] * 5},
    ),
    "undiscounted-value-iteration-limit.false": Example(
        [build_mdp(1, [[(0, 1), (2, 2)], [(0, 0), (2, 2)], [(-1, 3)], [(0, 3)]])], {"n": 2, "goal": 3}
    ),
    "determinization-cost-ratio.false": Example(
        [build_reset_chain(1, -1, 5, Fraction(3, 4))], {"goal": 5, "successor": [[min(s + 1, 5)] for s in range(6)]}
    ),
    "singular-chain-redundant-state.false": Example(
        [build_mdp("1/2", [[(0, build_uniform_row(s, (s + 1) % 4))] for s in range(4)])],
        {"μ": ["1/2", 0, "1/2", 0], "ν": [0, "1/2", 0, "1/2"]},
    ),
    "hausdorff-quotient-lipschitz.false": Example(
        [build_mdp("1/2", [[(0, int(s == 4))] for s in range(5)], [0, 1, 0, 2, 3])], {"x": [0, 1, 100, 10, 12]}
    ),
    "on-policy-aggregation-factor.false": Example(
        [
            build_mdp(
                "99999/100000",
                [[(0, {0: "999/1000", 2: "1/1000"})], [(1, 0)], [("-1/1000", {1: "1/1000", 2: "999/1000"})]],
                [0, 0, 1],
                ["1000/1001", "1/1001", 1],
            )
        ],
        {"μ": ["1000/2001", "1/2001", "1000/2001"]},
    ),
    "abstract-return-variance.false": Example(
        [
            build_mdp(
                "99/100",
                [[(0, build_uniform_row(2, 3))], [(0, 1)], [(1, 1)], [(-1, 1)]],
                [0, 0, 1, 2],
                ["1/2", "1/2", 1, 1],
            )
        ]
    ),
    "red-black-value-iteration.false": Example(
        [build_mdp("9/10", [[(reward, build_uniform_row(0, 1))] for reward in (1, -1)])], {"n": 3, "red": [True, False]}
    ),
    "reward-and-advantage-abstraction.false": Example(
        [
            build_mdp(
                "99/100",
                [[("2/5", 0), (0, 1)], [(0, 4)], [(0, 5)], [(0, 5)], [(1, 4)], [(0, 5)]],
                [0, 1, 1, 1, 2, 3],
                [1, "1/3", "1/3", "1/3", 1, 1],
            )
        ]
    ),
    # A state is two bits. Action 0 shifts them left and action 1 shifts them right, so alternation preserves one bit.
    "alternating-mixing-policies.false": Example(
        [
            build_mdp(
                "99/100",
                [
                    [(low, build_uniform_row(2 * low, 2 * low + 1)), (high, build_uniform_row(high, high + 2))]
                    for high in range(2)
                    for low in range(2)
                ],
            )
        ],
        {"π": [0] * 4, "ρ": [1] * 4},
    ),
    "approximate-abstraction-join.false": Example(
        [build_mdp("1/2", [[(s, s)] for s in range(6)])],
        {"eps": 2, "φ": [0, 0, 1, 1, 2, 2], "ψ": [0, 1, 1, 2, 2, 3], "χ": [0] * 6},
    ),
    # V* is 1 in states 0 to 3 and −1 in states 4 to 7.
    "damped-value-iteration-rate.false": Example(
        [
            build_mdp(
                "999/1000",
                [[(Fraction(r, 1000), (s + 1) % 8)] for s, r in enumerate((1, 1, 1, 1999, -1, -1, -1, -1999))],
            )
        ],
        {"n": 12},
    ),
    "stationarity-residual-bound.false": Example(
        [build_reset_chain("1/2", 0, 4, Fraction(1, 4))], {"μ": ["64/85", "16/85", "4/85", "1/85", 0]}
    ),
    # The three transitions depend on two independent bits and their exclusive or.
    "tasks-uncorrelated-transitions.false": Example(
        [
            build_mdp("1/2", [*([(0, s + 1 if bit else 4)] for s, bit in enumerate(bits)), [(1, 4)], [(0, 4)]])
            for bits in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0))
        ],
        {"D": ["1/4"] * 4, "rank": list(range(5))},
    ),
    "trust-region-remainder-constant.false": Example(
        [build_mdp("1/2", [[(-1, 0), (1, 0), (1, 1)], [(1, 1), (-1, 1), (-1, 1)]])],
        {"alpha": "1/100", "σ": [["1/2", "1/2", 0]] * 2, "ρ": [["49/100", "1/2", "1/100"]] * 2},
    ),
}
