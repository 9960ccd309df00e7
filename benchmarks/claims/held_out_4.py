"""Held-out false claims about finite MDPs, batch 4. The claims and their witnesses are model-written.

`WITNESSES` maps each claim id to an exact counterexample, which is not passed to the search.
"""

from formulas import apply_bellman, bound_loss, build_mdp, get_span, is_stationary

from verify.language import (
    AnyMdp,
    Distribution,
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
    exp,
    forall,
    given,
    homomorphism,
    implies,
    ite,
    kantorovich,
    labellings,
    ln,
    logsumexp,
    maximum,
    minimum,
    norm,
    options,
    partition,
    predicate,
    quantity,
    sequence,
    sqrt,
    table,
    total,
    up_to,
)


def require_deterministic_transitions(m):
    return forall(m.pairs, lambda s, a: exists(m.states, lambda t: m.P(s, a, t) == 1))


@claim("total-standard-deviation.false")
def claim_total_standard_deviation(m: AnyMdp):
    """For rewards in [0, 1], the standard deviation of the next value has a mean of at most 3 under the occupancy."""
    pi, start = m.policy(), distribution("μ", m.states)
    mean = define("mean", m.states, lambda s: m.next(s, pi(s)).avg(lambda t: m.V_pi(pi, t)))
    variance = define("variance", m.states, lambda s: m.next(s, pi(s)).avg(lambda t: (m.V_pi(pi, t) - mean(s)) ** 2))
    return given(m.rewards_within(0, 1)).then(m.occupancy(pi, start).avg(lambda s: sqrt(variance(s))) <= 3)


@claim("truncated-bisimulation-metric.false")
def claim_truncated_bisimulation_metric(m: AnyMdp):
    """For rewards in [0, 1], states at 3-step bisimulation distance 0 have V* within 0.9 γ³ / (1 − γ)."""
    g = m.discount

    def update_distance(previous, k, s, t):
        return maximum(
            m.actions, lambda a: abs(m.R(s, a) - m.R(t, a)) + g * kantorovich(m.next(s, a), m.next(t, a), previous)
        )

    distance = sequence("d", up_to(3), m.states, m.states, start=0, step=update_distance)
    bound = Fraction(9, 10) * g**3 / (1 - g)
    return given(m.offers_everything, m.rewards_within(0, 1)).then(
        forall(m.states, m.states, lambda s, t: implies(distance(3, s, t) == 0, m.V(s) - m.V(t) <= bound))
    )


@claim("nominal-policy-robust-regret.false")
def claim_nominal_policy_robust_regret(m: AnyMdp, delta: NonNegative):
    """For rewards in [0, 1] and L1 radius δ ≤ 1/100, an optimal policy has robust regret at most 5δ / (1 − γ)."""
    pi = m.optimal_policy()

    def compute_backup(value, s, a):
        ball = distributions(m.states).where(lambda p: p.distance(m.next(s, a)) <= delta)
        return m.R(s, a) + m.discount * minimum(ball, lambda p: p.avg(value))

    robust = quantity("W", m.states, lambda value, s: maximum(m.actions_of(s), lambda a: compute_backup(value, s, a)))
    nominal = quantity("U", m.states, lambda value, s: compute_backup(value, s, pi(s)))
    return given(m.rewards_within(0, 1), delta <= Fraction(1, 100)).then(
        forall(m.states, lambda s: robust(s) - nominal(s) <= 5 * delta / (1 - m.discount))
    )


@claim("nearly-primitive-options.false")
def claim_nearly_primitive_options(m: AnyMdp, eps: Probability):
    """For rewards in [0, 1], options that cover all actions and continue with probability ε lose ≤ 10ε / (1 − γ)."""
    omega = options(m)
    covers_actions = forall(m.pairs, lambda s, a: exists(omega.options_of(s), lambda o: omega.action(s, o)(a) == 1))
    return given(
        m.rewards_within(0, 1),
        predicate("the options cover the actions", covers_actions),
        forall(m.states, omega.options, lambda s, o: omega.termination(s, o) >= 1 - eps),
    ).then(forall(m.states, lambda s: m.V(s) - omega.V(s) <= 10 * eps / (1 - m.discount)))


@claim("one-option-per-block.false")
def claim_one_option_per_block(m: Setting):
    """For rewards in [0, 1], if each state has an optimal option, one option attains 0.3 of its block's total V*."""
    omega = options(m.phi)

    def is_sufficient(b, o):
        surplus = total(m.phi.members(b), lambda s: omega.Q(s, o) - Fraction(3, 10) * m.V(s))
        return (omega.block(o) == b) & (surplus >= 0)

    return given(m.rewards_within(0, 1), forall(m.states, lambda s: omega.V(s) == m.V(s))).then(
        forall(m.phi.blocks, lambda b: exists(omega.options, lambda o: is_sufficient(b, o)))
    )


@claim("symmetry-of-reward-sum.false")
def claim_symmetry_of_reward_sum(m: AnyMdp):
    """A state map that is part of an automorphism for each of two rewards preserves V* for their sum."""
    second = m.variant("2", rewards=True)
    combined = m.derived("sum", reward=lambda s, a: m.R(s, a) + second.R(s, a))
    h, k = homomorphism(m, m, "h"), homomorphism(second, second, "k")
    return given(h.is_exact, k.is_exact, forall(m.states, lambda s: h(s) == k(s))).then(
        forall(m.states, lambda s: combined.V(s) == combined.V(h(s)))
    )


@claim("soft-greedy-loss.false")
def claim_soft_greedy_loss(m: AnyMdp, tau: Positive):
    """For γ ≥ 1/2, the unique greedy policy of the soft Q at temperature τ loses at most 0.95 γτ ln |A| / (1 − γ)."""
    pi, g = m.policy(), m.discount
    soft = quantity(
        "soft", m.states, lambda value, s: logsumexp(m.actions_of(s), lambda a: m.backup(s, a, value), temperature=tau)
    )
    return given(
        m.offers_everything,
        g >= Fraction(1, 2),
        forall(m.pairs, lambda s, a: (a == pi(s)) | (m.backup(s, a, soft) < m.backup(s, pi(s), soft))),
    ).then(bound_loss(m, pi, Fraction(19, 20) * g * tau * ln(count(m.actions)) / (1 - g)))


@claim("boltzmann-temperature-monotonicity.false")
def claim_boltzmann_temperature_monotonicity(m: AnyMdp, tau: Positive):
    """For rewards in [0, 1], halving τ in the Boltzmann policy of Q* decreases no value by more than τ / 10."""

    def define_value(name, temperature):
        weight = define(f"{name}_weight", m.pairs, lambda s, a: exp((m.Q(s, a) - m.V(s)) / temperature))

        def build_equation(value, s):
            normalizer = total(m.actions_of(s), lambda a: weight(s, a))
            policy = Distribution(m.actions_of(s), lambda a: weight(s, a) / normalizer)
            return policy.avg(lambda a: m.backup(s, a, value))

        return quantity(name, m.states, build_equation)

    before, after = define_value("U", tau), define_value("W", tau / 2)
    return given(m.rewards_within(0, 1), tau >= Fraction(1, 10)).then(
        forall(m.states, lambda s: before(s) - after(s) <= tau / 10)
    )


@claim("horizon-doubling.false")
def claim_horizon_doubling(m: AnyMdp, n: Natural):
    """With deterministic transitions and rewards in [0, 1], the best 2k-step total is ≥ twice the k-step one − 3."""

    def update_optimum(previous, k, s):
        return maximum(m.actions_of(s), lambda a: m.R(s, a) + m.next(s, a).avg(previous))

    steps = up_to(n)
    optimum = sequence("U", steps, m.states, start=0, step=update_optimum)

    def get_best_total(k):
        return maximum(m.states, lambda s: optimum(k, s))

    return given(require_deterministic_transitions(m), m.rewards_within(0, 1)).then(
        forall(steps.where(lambda k: 2 * k <= n), lambda k: get_best_total(2 * k) >= 2 * get_best_total(k) - 3)
    )


@claim("shortest-path-greedy-cost.false")
def claim_shortest_path_greedy_cost(m: Undiscounted, eps: NonNegative):
    """At γ = 1 with step costs ≥ 1, greedy actions for a table within ε ≤ 2/5 of V* scale the cost by ≤ 1 + 8ε."""
    pi, f, goal = m.policy(), table("f", m.states), table("goal", values=m.states)()
    return given(
        m.discount == 1,
        forall(m.actions_of(goal), lambda a: (m.R(goal, a) == 0) & (m.P(goal, a, goal) == 1)),
        forall(m.pairs, lambda s, a: (s == goal) | (m.R(s, a) <= -1)),
        eps <= Fraction(2, 5),
        norm(m.states, lambda s: f(s) - m.V(s)) <= eps,
        forall(m.states, lambda s: m.backup(s, pi(s), f) == apply_bellman(m, f)(s)),
    ).then(forall(m.states, lambda s: m.V_pi(pi, s) >= (1 + 8 * eps) * m.V(s)))


@claim("tasks-common-refinement-size.false")
def claim_tasks_common_refinement_size(family: Tasks):
    """If each task has a Q* abstraction with two blocks, the coarsest common one has at most two blocks per task."""
    m = family.mdp

    def are_equivalent(k, s, t):
        return forall(m.actions, lambda a: family(k).Q(s, a) == family(k).Q(t, a))

    def has_equivalent_pair(k, s, t, u):
        return are_equivalent(k, s, t) | are_equivalent(k, s, u) | are_equivalent(k, t, u)

    common = partition(m, "ψ", by=lambda s, t: forall(family.tasks, lambda k: are_equivalent(k, s, t)))
    return given(m.offers_everything, forall(family.tasks, m.states, m.states, m.states, has_equivalent_pair)).then(
        common.size <= 2 * count(family.tasks)
    )


@claim("coverability-action-count.false")
def claim_coverability_action_count(m: AnyMdp):
    """The sum over states of the maximum occupancy of any policy is at most 1 plus the square of the action count."""
    start = distribution("μ", m.states)
    coverability = total(m.states, lambda s: maximum(m.policies, lambda pi: m.occupancy(pi, start)(s)))
    return given(m.discount > 0).then(coverability <= 1 + count(m.actions) ** 2)


@claim("multi-step-lumpability.false")
def claim_multi_step_lumpability(m: Setting):
    """If a policy's transitions are positive and lumpable over both 2 and 3 steps, they are lumpable over 1 step."""
    pi = m.policy()
    one_step = define("P1", m.states, m.phi.blocks, lambda s, b: m.phi.mass(s, pi(s), b))
    two_step = define("P2", m.states, m.phi.blocks, lambda s, b: m.next(s, pi(s)).avg(lambda t: one_step(t, b)))
    three_step = define("P3", m.states, m.phi.blocks, lambda s, b: m.next(s, pi(s)).avg(lambda t: two_step(t, b)))

    def require_lumpable(name, mass):
        return predicate(
            f"{name} is lumpable", forall(m.phi.pairs, m.phi.blocks, lambda s, t, b: mass(s, b) == mass(t, b))
        )

    return given(
        forall(m.states, m.states, lambda s, t: m.P(s, pi(s), t) > 0),
        require_lumpable("P2", two_step),
        require_lumpable("P3", three_step),
    ).then(require_lumpable("P1", one_step))


@claim("value-quantization-constant.false")
def claim_value_quantization_constant(m: AnyMdp, k: Natural):
    """For k ≥ 4, some partition with at most k blocks has V* within 0.95 span(V*) / k in each block."""
    width = Fraction(19, 20) * get_span(m, m.V) / k

    def is_quantization(label):
        block_count = total(m.states, lambda s: 1 / count(m.states.where(lambda t: label(t) == label(s))))
        return (block_count <= k) & forall(
            m.states, m.states, lambda s, t: implies(label(s) == label(t), m.V(s) - m.V(t) <= width)
        )

    return given(k >= 4).then(exists(labellings(m), is_quantization))


@claim("binary-reward-blackwell-discount.false")
def claim_binary_reward_blackwell_discount(m: AnyMdp):
    """With deterministic transitions and rewards in {0, 1}, a policy optimal at 9/10 is optimal for all γ ≥ 9/10."""
    pi = m.variant("short", discount=Fraction(9, 10)).optimal_policy()
    return given(
        require_deterministic_transitions(m),
        forall(m.pairs, lambda s, a: (m.R(s, a) == 0) | (m.R(s, a) == 1)),
        m.discount >= Fraction(9, 10),
    ).then(m.is_optimal(pi))


@claim("landmark-kantorovich-bound.false")
def claim_landmark_kantorovich_bound(m: AnyMdp):
    """Two actions' Kantorovich distance is at most 50 times their largest difference in mean distance to a state."""
    d = table("d", m.states, m.states, values=NonNegative)
    is_metric = predicate(
        "d is a metric",
        forall(m.states, m.states, lambda s, t: (d(s, t) == d(t, s)) & ite(s == t, d(s, t) == 0, d(s, t) > 0)),
        forall(m.states, m.states, m.states, lambda s, t, u: d(s, u) <= d(s, t) + d(t, u)),
    )

    def bound_distance(p, q):
        landmark_gap = norm(m.states, lambda x: p.avg(lambda t: d(x, t)) - q.avg(lambda t: d(x, t)))
        return kantorovich(p, q, d) <= 50 * landmark_gap

    return given(m.offers_everything, is_metric).then(
        forall(m.pairs, m.actions, lambda s, a, b: bound_distance(m.next(s, a), m.next(s, b)))
    )


@claim("primitive-chain-exponent.false")
def claim_primitive_chain_exponent(m: AnyMdp, n: Natural):
    """If a policy's n-step transitions are all positive, so are its k-step transitions for 2 |S| ≤ k ≤ n."""
    pi, steps = m.policy(), up_to(n)

    def update_power(previous, k, s, t):
        return m.next(s, pi(s)).avg(lambda u: previous(u, t))

    power = sequence("T", steps, m.states, m.states, start=lambda s, t: ite(s == t, 1, 0), step=update_power)

    def is_positive(k):
        return forall(m.states, m.states, lambda s, t: power(k, s, t) > 0)

    return given(is_positive(n)).then(forall(steps.where(lambda k: k >= 2 * count(m.states)), is_positive))


@claim("optimal-stationary-weights.false")
def claim_optimal_stationary_weights(m: Setting):
    """For rewards in [0, 1], a π* abstraction with the stationary weights of π* loses at most 0.9 / (1 − γ)."""
    pi, mu, phi = m.optimal_policy(), distribution("μ", m.states), m.phi
    return given(
        m.offers_everything,
        m.rewards_within(0, 1),
        forall(phi.pairs, lambda s, t: pi(s) == pi(t)),
        forall(m.states, lambda s: mu(s) > 0),
        is_stationary(m, pi, mu),
        forall(m.states, lambda s: m.weights(phi(s))(s) * mu.chance(lambda t: phi(t) == phi(s)) == mu(s)),
    ).then(forall(m.states, lambda s: m.loss(s) <= Fraction(9, 10) / (1 - m.discount)))


@claim("occupancy-equivalent-model.false")
def claim_occupancy_equivalent_model(m: AnyMdp):
    """With distinct actions, a model that preserves each policy's occupancy from a positive start preserves V*."""
    model, start = m.variant("model", transitions=True), distribution("μ", m.states)
    return given(
        m.offers_everything,
        count(m.actions) >= 2,
        forall(m.pairs, m.actions, lambda s, a, b: implies(m.next(s, a) == m.next(s, b), a == b)),
        forall(m.states, lambda s: start(s) > 0),
        forall(m.policies, lambda pi: m.occupancy(pi, start) == model.occupancy(pi, start)),
    ).then(forall(m.states, lambda s: m.V(s) == model.V(s)))


@claim("aggregated-policy-gradient.false")
def claim_aggregated_policy_gradient(m: Setting):
    """For rewards in [0, 1], an interior critical point among block policies has 1/20 of any block policy's return."""
    sigma, pi, start = m.stochastic_policy(), m.policy(), distribution("μ", m.states)

    def compute_gradient(b, a):
        return total(
            m.phi.members(b), lambda s: m.occupancy(sigma, start)(s) * (m.Q_pi(sigma, s, a) - m.V_pi(sigma, s))
        )

    return given(
        m.offers_everything,
        m.rewards_within(0, 1),
        forall(m.phi.pairs, lambda s, t: (sigma(s) == sigma(t)) & (pi(s) == pi(t))),
        forall(m.pairs, lambda s, a: sigma(s)(a) >= Fraction(1, 5)),
        forall(m.phi.blocks, m.actions, lambda b, a: compute_gradient(b, a) == 0),
    ).then(20 * start.avg(lambda s: m.V_pi(sigma, s)) >= start.avg(lambda s: m.V_pi(pi, s)))


WITNESSES = {
    "total-standard-deviation.false": Example(
        [build_mdp("99/100", [[(s, {s: "99/100", 1 - s: "1/100"})] for s in range(2)])], {"μ": [1, 0]}
    ),
    "truncated-bisimulation-metric.false": Example(
        [build_mdp("1/2", [[(0, 0)], [(0, 2)], [(0, 3)], [(0, 4)], [(1, 4)]])]
    ),
    "nominal-policy-robust-regret.false": Example(
        [build_mdp("99/100", [[(0, 1), (1, {0: "99/100", 2: "1/100"})], [("51/100", 1)], [(0, 2)]])],
        {"delta": "1/1000"},
    ),
    "nearly-primitive-options.false": Example(
        [build_mdp("99/100", [[(1, 1), (0, 2)], [(0, 2), (1, 0)], [(0, 2)] * 2])],
        {"eps": "1/100", "π_O": [[[1, 0]] * 3, [[0, 1]] * 3], "I_O": [[True] * 2] * 3, "β_O": [["99/100"] * 2] * 3},
    ),
    "one-option-per-block.false": Example(
        [build_mdp("1/2", [[(0, s), (1, s)] for s in range(4)], [0] * 4)],
        {"π_O": [[[int(s != o), int(s == o)] for s in range(4)] for o in range(4)], "block_O": [0] * 4},
    ),
    "symmetry-of-reward-sum.false": Example(
        [build_mdp("1/2", [[(1, s), (0, s)] for s in range(2)])],
        {"R_2": [[1, 0], [0, 1]], "f_h": [1, 0], "g_h": [[0, 1]] * 2, "f_k": [1, 0], "g_k": [[1, 0]] * 2},
    ),
    "soft-greedy-loss.false": Example(
        [build_mdp("1/2", [[(0, 1), (0, 2)], [(0, 1), ("-1/1000", 1)], [("17/25", 2), (-10, 2)]])], {"tau": 1}
    ),
    "boltzmann-temperature-monotonicity.false": Example(
        [build_mdp("99/100", [[(1, 1), (0, 2)], [(1, 1), ("9/10", 1)], [(1, 2)]])], {"tau": 1}
    ),
    "horizon-doubling.false": Example([build_mdp("1/2", [[(int(s < 4), min(s + 1, 4))] for s in range(5)])], {"n": 8}),
    "shortest-path-greedy-cost.false": Example(
        [build_mdp(1, [[(-1, {0: "495/496", 1: "1/496"}), (-100, 1)], [(0, 1)]])],
        {"eps": "2/5", "f": ["-498/5", "-2/5"], "goal": 1},
    ),
    "tasks-common-refinement-size.false": Example(
        [build_mdp("1/2", [[(s >> task & 1, s)] for s in range(7)]) for task in range(3)]
    ),
    "coverability-action-count.false": Example(
        [build_mdp("99/100", [[(0, s), (0, min(s + 1, 5))] for s in range(6)])], {"μ": [1, 0, 0, 0, 0, 0]}
    ),
    "multi-step-lumpability.false": Example(
        [build_mdp("1/2", [[(0, {0: p, 1: p, 2: 1 - 2 * p})] for p in (Fraction(n, 12) for n in (5, 3, 4))], [0, 0, 1])]
    ),
    "value-quantization-constant.false": Example([build_mdp("1/2", [[(s, s)] for s in range(5)])], {"k": 4}),
    "binary-reward-blackwell-discount.false": Example(
        [build_mdp("99/100", [[(1, 1), (0, 4)], [(0, 2)], [(0, 3)], [(0, 0)], [(0, 5)], [(0, 6)], [(1, 4)]])]
    ),
    "landmark-kantorovich-bound.false": Example(
        [build_mdp("1/2", [[(0, {0: "1/2", 2: "1/2"}), (0, {1: "1/2", 3: "1/2"})]] * 4)],
        {"d": [[min((s - t) % 4, (t - s) % 4) for t in range(4)] for s in range(4)]},
    ),
    "primitive-chain-exponent.false": Example(
        [build_mdp("1/2", [[(0, 1)], [(0, 2)], [(0, 3)], [(0, {0: "1/2", 1: "1/2"})]])], {"n": 10}
    ),
    "optimal-stationary-weights.false": Example(
        [
            build_mdp(
                "99/100",
                [
                    [("99/100", {1: "999/1000", 2: "1/1000"}), (1, 2)],
                    [(1, 0)] * 2,
                    [(0, {0: "1/100", 2: "99/100"})] * 2,
                ],
                [0, 1, 1],
                [1, "999/1099", "100/1099"],
            )
        ],
        {"μ": ["1000/2099", "999/2099", "100/2099"]},
    ),
    "occupancy-equivalent-model.false": Example(
        [
            build_mdp(
                "1/2", [[(s, {0: Fraction(16 - n, 16), 1: Fraction(n, 16)}) for n in numerators[s]] for s in range(2)]
            )
            for numerators in ([(4, 12), (4, 12)], [(1, 7), (9, 15)])
        ],
        {"μ": ["1/2", "1/2"]},
    ),
    "aggregated-policy-gradient.false": Example(
        [build_mdp("99/100", [[(1, 0), (0, 2)], [(0, 2), (1, 1)], [(0, 2)] * 2], [0, 0, 0])],
        {"σ": [["1/2", "1/2"]] * 3, "μ": ["1/2", "1/2", 0]},
    ),
}
