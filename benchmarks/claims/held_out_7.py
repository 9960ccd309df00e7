"""Held-out false claims about finite MDPs, batch 7. The claims and their witnesses are model-written.

`WITNESSES` maps each claim id to an exact counterexample, which is not passed to the search.
"""

from formulas import apply_bellman, build_mdp, get_span, is_stationary

from verify.language import (
    AnyMdp,
    Distribution,
    Example,
    Fraction,
    Natural,
    NonNegative,
    Positive,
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
    labellings,
    logsumexp,
    maximum,
    minimum,
    norm,
    options,
    predicate,
    quantity,
    sequence,
    sqrt,
    table,
    total,
    up_to,
)


def require_irreducible(m, policy):
    return predicate("the chain is irreducible", forall(m.states, m.states, lambda s, t: m.occupancy(policy, s)(t) > 0))


@claim("pair-synchronization-length.false")
def claim_pair_synchronization_length(m: AnyMdp, n: Natural):
    """With deterministic transitions, if a common action sequence merges two states, one of length 2 |S| − 1 does."""
    steps = up_to(n)

    def update_merged(previous, k, s, t):
        return maximum(m.actions, lambda a: m.next(s, a).avg(lambda u: m.next(t, a).avg(lambda v: previous(u, v))))

    merged = sequence("M", steps, m.states, m.states, start=lambda s, t: ite(s == t, 1, 0), step=update_merged)
    long_steps = steps.where(lambda k: k >= 2 * count(m.states) - 1)
    return given(
        m.offers_everything, forall(m.pairs, m.states, lambda s, a, t: m.P(s, a, t) ** 2 == m.P(s, a, t))
    ).then(forall(long_steps, m.states, m.states, lambda k, s, t: merged(k, s, t) == merged(n, s, t)))


@claim("triangle-reversibility-criterion.false")
def claim_triangle_reversibility_criterion(m: AnyMdp):
    """An irreducible chain with symmetric support is reversible if each 3-cycle is as likely as its reverse."""
    pi, mu = m.policy(), distribution("μ", m.states)
    p = define("P_π", m.states, m.states, lambda s, t: m.P(s, pi(s), t))
    return given(
        require_irreducible(m, pi),
        forall(m.states, m.states, lambda s, t: implies(p(s, t) > 0, p(t, s) > 0)),
        forall(
            m.states, m.states, m.states, lambda s, t, u: p(s, t) * p(t, u) * p(u, s) == p(s, u) * p(u, t) * p(t, s)
        ),
        is_stationary(m, pi, mu),
    ).then(forall(m.states, m.states, lambda s, t: mu(s) * p(s, t) == mu(t) * p(t, s)))


@claim("chapman-kolmogorov-test.false")
def claim_chapman_kolmogorov_test(m: Setting, n: Natural):
    """If a stationary block process satisfies the Chapman–Kolmogorov equation at lags 2 and 3, it does at all lags."""
    pi, mu, phi, steps = m.policy(), distribution("μ", m.states), m.phi, up_to(n)
    mass = sequence(
        "T",
        steps,
        m.states,
        phi.blocks,
        start=lambda s, b: ite(phi(s) == b, 1, 0),
        step=lambda previous, k, s, b: m.next(s, pi(s)).avg(lambda t: previous(t, b)),
    )

    def get_transition(k, b, c):
        return total(phi.members(b), lambda s: mu(s) * mass(k, s, c)) / total(phi.members(b), mu)

    def is_consistent(k, b, c):
        return get_transition(k, b, c) == total(
            phi.blocks, lambda d: get_transition(k - 1, b, d) * get_transition(1, d, c)
        )

    return given(
        n >= 3,
        forall(m.states, lambda s: mu(s) > 0),
        is_stationary(m, pi, mu),
        forall(phi.blocks, phi.blocks, lambda b, c: is_consistent(2, b, c) & is_consistent(3, b, c)),
    ).then(forall(steps.where(lambda k: k >= 4), phi.blocks, phi.blocks, is_consistent))


@claim("hellinger-simulation-constant.false")
def claim_hellinger_simulation_constant(m: AnyMdp, eps: Positive):
    """For rewards in [0, 1] and γ ≥ 9/10, Σ (√P − √P')² ≤ ε increases √V* by at most 0.97 √(γε) / (1 − γ)."""
    model, g = m.variant("model", transitions=True), m.discount

    def compute_divergence(s, a):
        return total(m.states, lambda t: (sqrt(m.P(s, a, t)) - sqrt(model.P(s, a, t))) ** 2)

    return given(
        m.rewards_within(0, 1), g >= Fraction(9, 10), forall(m.pairs, lambda s, a: compute_divergence(s, a) <= eps)
    ).then(forall(m.states, lambda s: sqrt(model.V(s)) - sqrt(m.V(s)) <= Fraction(97, 100) * sqrt(g * eps) / (1 - g)))


@claim("kl-regularized-gain.false")
def claim_kl_regularized_gain(m: AnyMdp, tau: Positive):
    """For rewards in [0, 1], the value with a KL penalty τ from a policy exceeds its value by ≤ 10 / (τ (1 − γ))."""
    sigma = m.stochastic_policy()
    regularized = quantity(
        "W", m.states, lambda value, s: logsumexp(sigma(s), lambda a: m.backup(s, a, value), temperature=tau)
    )
    return given(m.rewards_within(0, 1)).then(
        forall(m.states, lambda s: regularized(s) - m.V_pi(sigma, s) <= 10 / (tau * (1 - m.discount)))
    )


@claim("homomorphism-action-pruning.false")
def claim_homomorphism_action_pruning(m: AnyMdp, image: AnyMdp, eps: NonNegative):
    """For rewards in [0, 1] and L1 error ε, an optimal action's image has an action gap of at most 40ε / (1 − γ)."""
    h, pi = homomorphism(m, image), m.optimal_policy()
    return given(m.rewards_within(0, 1), h.is_within(0, eps)).then(
        forall(m.states, lambda s: image.V(h(s)) - image.Q(h(s), h.action(s, pi(s))) <= 40 * eps / (1 - m.discount))
    )


@claim("options-greedy-loss-constant.false")
def claim_options_greedy_loss_constant(m: AnyMdp, eps: NonNegative):
    """If options have β ≤ 1/2 and effective discount ≤ 3/4, greedy options for a table with error ε lose ≤ 5.8ε."""
    omega, f = options(m), table("f", m.states)

    def is_greedy(mu):
        return forall(omega.pairs, lambda s, o: omega.backup(s, o, f) <= omega.backup(s, mu(s), f))

    def is_near_optimal(mu):
        return forall(m.states, lambda s: omega.V(s) - omega.V_pi(mu, s) <= Fraction(29, 5) * eps)

    return given(
        forall(m.states, omega.options, lambda s, o: omega.termination(s, o) <= Fraction(1, 2)),
        forall(omega.pairs, lambda s, o: total(m.states, lambda t: omega.P(s, o, t)) <= Fraction(3, 4)),
        norm(m.states, lambda s: f(s) - omega.V(s)) <= eps,
    ).then(exists(omega.policies, lambda mu: is_greedy(mu) & is_near_optimal(mu)))


@claim("packing-number-block-count.false")
def claim_packing_number_block_count(m: AnyMdp, eps: Positive):
    """If any three states include two whose Q* are within ε, some Q*-ε partition has at most two blocks."""
    distance = define("d", m.states, m.states, lambda s, t: norm(m.actions, lambda a: m.Q(s, a) - m.Q(t, a)))

    def has_close_pair(s, t, u):
        return (distance(s, t) <= eps) | (distance(s, u) <= eps) | (distance(t, u) <= eps)

    def is_two_block_abstraction(label):
        def has_common_label(s, t, u):
            return (label(s) == label(t)) | (label(s) == label(u)) | (label(t) == label(u))

        return forall(m.states, m.states, m.states, has_common_label) & forall(
            m.states, m.states, lambda s, t: implies(label(s) == label(t), distance(s, t) <= eps)
        )

    return given(m.offers_everything, forall(m.states, m.states, m.states, has_close_pair)).then(
        exists(labellings(m), is_two_block_abstraction)
    )


@claim("tasks-mean-model-optimism.false")
def claim_tasks_mean_model_optimism(family: Tasks):
    """For shared rewards in [0, 1], V* of the mean transitions is at most some task's V* plus 0.9 / (1 − γ)."""
    m = family.mdp

    def build_equation(value, s):
        return maximum(m.actions_of(s), lambda a: family.distribution.avg(lambda k: family(k).backup(s, a, value)))

    mean_value = quantity("W", m.states, build_equation)
    bound = Fraction(9, 10) / (1 - m.discount)
    return given(
        forall(family.tasks, lambda k: family(k).rewards_within(0, 1)),
        forall(family.tasks, family.tasks, m.pairs, lambda j, k, s, a: family(j).R(s, a) == family(k).R(s, a)),
    ).then(forall(m.states, lambda s: exists(family.tasks, lambda k: mean_value(s) - family(k).V(s) <= bound)))


@claim("tasks-supermajority-policy.false")
def claim_tasks_supermajority_policy(family: Tasks):
    """With two actions, each state has a policy that no other policy strictly improves on with probability > 7/10."""
    m = family.mdp

    def is_undominated(s, pi):
        def get_improvement_probability(other):
            return family.distribution.chance(lambda k: family(k).V_pi(other, s) > family(k).V_pi(pi, s))

        return forall(m.policies, lambda other: get_improvement_probability(other) <= Fraction(7, 10))

    return given(count(m.actions) == 2).then(
        forall(m.states, lambda s: exists(m.policies, lambda pi: is_undominated(s, pi)))
    )


@claim("stationary-relative-perturbation.false")
def claim_stationary_relative_perturbation(m: AnyMdp, eps: NonNegative):
    """A relative error ε ≤ 1/100 in an irreducible chain multiplies each stationary probability by at most 1 + 7ε."""
    model, pi = m.variant("model", transitions=True), m.policy()
    mu, nu = distribution("μ", m.states), distribution("ν", m.states)

    def is_within_ratio(s, a, t):
        return (model.P(s, a, t) <= (1 + eps) * m.P(s, a, t)) & (m.P(s, a, t) <= (1 + eps) * model.P(s, a, t))

    return given(
        eps <= Fraction(1, 100),
        forall(m.pairs, m.states, is_within_ratio),
        require_irreducible(m, pi),
        is_stationary(m, pi, mu),
        is_stationary(model, pi, nu),
    ).then(forall(m.states, lambda s: nu(s) <= (1 + 7 * eps) * mu(s)))


@claim("symmetric-chain-hitting-ratio.false")
def claim_symmetric_chain_hitting_ratio(m: AnyMdp):
    """With positive symmetric transitions, the mean hitting time from x to y is at most 3 times that from y to x."""
    pi, x, y = m.policy(), table("x", values=m.states)(), table("y", values=m.states)()

    def compute_hitting_time(name, start, goal):
        def build_transition(s, a):
            return Distribution(m.states, lambda t: ite(s == goal, ite(t == goal, 1, 0), m.P(s, a, t)))

        stopped = m.derived(name, reward=lambda s, a: ite(s == goal, 0, -1), next=build_transition, discount=1)
        return -stopped.V_pi(pi, start)

    return given(
        forall(m.pairs, m.states, lambda s, a, t: m.P(s, a, t) > 0),
        forall(m.states, m.states, lambda s, t: m.P(s, pi(s), t) == m.P(t, pi(t), s)),
    ).then(compute_hitting_time("forward", x, y) <= 3 * compute_hitting_time("backward", y, x))


@claim("undominated-action-weights.false")
def claim_undominated_action_weights(m: Setting, eps: Positive):
    """With gaps ≤ 2ε, an action that leads each other by ε in some member is 0.3ε-optimal for some block weights."""

    def is_undominated(b, a):
        return forall(m.actions, lambda c: (c == a) | exists(m.phi.members(b), lambda s: m.Q(s, a) - m.Q(s, c) >= eps))

    def has_supporting_weights(b, a):
        return exists(
            distributions(m.phi.members(b)),
            lambda w: forall(m.actions, lambda c: w.avg(lambda s: m.Q(s, c) - m.Q(s, a)) <= Fraction(3, 10) * eps),
        )

    return given(m.offers_everything, forall(m.pairs, lambda s, a: m.V(s) - m.Q(s, a) <= 2 * eps)).then(
        forall(m.phi.blocks, m.actions, lambda b, a: implies(is_undominated(b, a), has_supporting_weights(b, a)))
    )


@claim("interval-hull-optimism.false")
def claim_interval_hull_optimism(m: AnyMdp):
    """Relaxing a state's transitions to their entrywise intervals adds at most 0.7 span(V*) to the best next value."""

    def compute_relaxation_gap(s):
        def is_in_interval(p, t):
            lower = minimum(m.actions_of(s), lambda a: m.P(s, a, t))
            upper = maximum(m.actions_of(s), lambda a: m.P(s, a, t))
            return (p(t) >= lower) & (p(t) <= upper)

        hull = distributions(m.states).where(lambda p: forall(m.states, lambda t: is_in_interval(p, t)))
        return maximum(hull, lambda p: p.avg(m.V)) - maximum(m.actions_of(s), lambda a: m.next(s, a).avg(m.V))

    return forall(m.states, lambda s: compute_relaxation_gap(s) <= Fraction(7, 10) * get_span(m, m.V))


@claim("two-step-aggregation-error.false")
def claim_two_step_aggregation_error(m: Setting):
    """Aggregated policy evaluation with two-step returns has at most 40 times the maximum error of one-step returns."""
    pi, phi = m.policy(), m.phi

    def apply_policy_backup(function):
        return lambda s: m.backup(s, pi(s), function)

    def compute_error(name, operator):
        estimate = quantity(name, phi.blocks, lambda value, b: m.weights(b).avg(operator(lambda t: value(phi(t)))))
        return norm(m.states, lambda s: estimate(phi(s)) - m.V_pi(pi, s))

    two_step_error = compute_error("W", lambda function: apply_policy_backup(apply_policy_backup(function)))
    return given(m.rewards_within(0, 1)).then(two_step_error <= 40 * compute_error("U", apply_policy_backup))


@claim("doubly-stochastic-euclidean-expansion.false")
def claim_doubly_stochastic_euclidean_expansion(m: AnyMdp):
    """If each action is doubly stochastic, the Bellman operator scales the Euclidean distance to V* by at most 1.9γ."""
    f = table("f", m.states)

    def compute_distance(function):
        return sqrt(total(m.states, lambda s: (function(s) - m.V(s)) ** 2))

    return given(
        m.offers_everything, forall(m.actions, m.states, lambda a, t: total(m.states, lambda s: m.P(s, a, t)) == 1)
    ).then(compute_distance(apply_bellman(m, f)) <= Fraction(19, 10) * m.discount * compute_distance(f))


@claim("policy-sharpening-loss.false")
def claim_policy_sharpening_loss(m: AnyMdp):
    """Squaring and normalizing a policy's action probabilities multiplies its maximum loss by at most 30."""
    sigma = m.stochastic_policy()

    def build_equation(value, s):
        normalizer = total(m.actions_of(s), lambda a: sigma(s)(a) ** 2)
        policy = Distribution(m.actions_of(s), lambda a: sigma(s)(a) ** 2 / normalizer)
        return policy.avg(lambda a: m.backup(s, a, value))

    sharpened = quantity("W", m.states, build_equation)
    loss = maximum(m.states, lambda s: m.V(s) - m.V_pi(sigma, s))
    return forall(m.states, lambda s: m.V(s) - sharpened(s) <= 30 * loss)


@claim("ranking-function-hitting-time.false")
def claim_ranking_function_hitting_time(m: Undiscounted, n: Natural):
    """At γ = 1, if each step decreases a rank in 0..n with probability ≥ 3/4, the mean time to the goal is ≤ 2.5n."""
    rank, goal = table("rank", m.states, values=up_to(n)), table("goal", values=m.states)()

    def is_decreasing(s, a):
        return (m.R(s, a) == -1) & (m.next(s, a).chance(lambda t: rank(t) < rank(s)) >= Fraction(3, 4))

    return given(
        m.discount == 1,
        forall(m.actions_of(goal), lambda a: (m.R(goal, a) == 0) & (m.P(goal, a, goal) == 1)),
        forall(m.pairs, lambda s, a: (s == goal) | is_decreasing(s, a)),
    ).then(forall(m.states, lambda s: -m.V(s) <= Fraction(5, 2) * n))


@claim("best-block-policy-minimum-loss.false")
def claim_best_block_policy_minimum_loss(m: Setting, eps: NonNegative):
    """Under a Q*-ε abstraction, some policy that is constant on blocks loses at most 0.95ε / (1 − γ) at some state."""
    bound = Fraction(19, 20) * eps / (1 - m.discount)
    block_policies = m.policies.where(lambda pi: forall(m.phi.pairs, lambda s, t: pi(s) == pi(t)))
    return given(m.phi.q_star_within(eps)).then(
        exists(block_policies, m.states, lambda pi, s: m.V(s) - m.V_pi(pi, s) <= bound)
    )


@claim("effective-horizon-total.false")
def claim_effective_horizon_total(m: AnyMdp, n: Natural):
    """For rewards in [0, 1] and n = 1 / (1 − γ), the maximum undiscounted n-step total is at least 2/3 of max V*."""
    optimum = sequence(
        "U",
        up_to(n),
        m.states,
        start=0,
        step=lambda previous, k, s: maximum(m.actions_of(s), lambda a: m.R(s, a) + m.next(s, a).avg(previous)),
    )
    return given(m.rewards_within(0, 1), n * (1 - m.discount) == 1).then(
        maximum(m.states, lambda s: optimum(n, s)) >= Fraction(2, 3) * maximum(m.states, m.V)
    )


def build_birth_death_chain(ratio):
    """Build a 5-state chain that increments with probability `ratio` / 1000 and decrements with 1 / (10 `ratio`)."""

    def build_transition(s):
        moves = {t: p for t, p in ((s - 1, 1 / (10 * ratio)), (s + 1, ratio / 1000)) if 0 <= t < 5}
        return moves | {s: 1 - sum(moves.values())}

    return build_mdp("1/2", [[(0, build_transition(s))] for s in range(5)])


def build_geometric_distribution(ratio):
    weights = [ratio**s for s in range(5)]
    return [weight / sum(weights) for weight in weights]


def build_pruning_mdp(transition):
    return build_mdp("99/100", [[(0, 1), (0, 2)], [(1, transition)], [("183/200", 2)], [(0, 3)]])


WITNESSES = {
    "pair-synchronization-length.false": Example(
        [build_mdp("1/2", [[(0, (s + 1) % 5), (0, max(s, 1))] for s in range(5)])], {"n": 10}
    ),
    "triangle-reversibility-criterion.false": Example(
        [build_mdp("1/2", [[(0, {(s + 1) % 4: "2/3", (s - 1) % 4: "1/3"})] for s in range(4)])], {"μ": ["1/4"] * 4}
    ),
    "chapman-kolmogorov-test.false": Example(
        [build_mdp("1/2", [[(0, {0: "1/2", s + 1: "1/2"})] for s in range(3)] + [[(0, 4)], [(0, 0)]], [0, 1, 1, 1, 1])],
        {"n": 4, "μ": ["1/2", "1/4", "1/8", "1/16", "1/16"]},
    ),
    "hellinger-simulation-constant.false": Example(
        [build_mdp("99/100", [[(0, transition)], [(1, 1)]]) for transition in (0, {0: "9999/10000", 1: "1/10000"})],
        {"eps": "101/1000000"},
    ),
    "kl-regularized-gain.false": Example(
        [build_mdp("99/100", [[(0, 1), (0, 2)], [(0, 1)] * 2, [(1, 2)] * 2])], {"tau": 100, "σ": [["1/2", "1/2"]] * 3}
    ),
    "homomorphism-action-pruning.false": Example(
        [build_pruning_mdp({1: "999/1000", 3: "1/1000"}), build_pruning_mdp(1)],
        {"eps": "1/500", "f_h": [0, 1, 2, 3], "g_h": [[0, 1], [0, 0], [0, 0], [0, 0]]},
    ),
    "options-greedy-loss-constant.false": Example(
        [build_mdp("6/7", [[(0, 0), ("59/10", 1)], [(0, 1)] * 2])],
        {
            "eps": 1,
            "f": ["69/10", -1],
            "π_O": [[[1, 0]] * 2, [[0, 1]] * 2],
            "I_O": [[True] * 2] * 2,
            "β_O": [["1/2"] * 2] * 2,
        },
    ),
    "packing-number-block-count.false": Example(
        [build_mdp("1/2", [[(x, 0), (y, 0)] for x, y in ((0, 2), (1, 4), (3, 3), (3, 1), (1, 0))])], {"eps": 2}
    ),
    "tasks-mean-model-optimism.false": Example(
        [build_mdp("99/100", [[(0, first)], [(0, second)], [(1, 2)]]) for first, second in ((1, 1), (0, 2))],
        {"D": ["1/2"] * 2},
    ),
    "tasks-supermajority-policy.false": Example(
        [
            build_mdp("1/2", [[(0, 1), (0, 2)]] + [[((2 * s + a + k) % 4, s) for a in range(2)] for s in (1, 2)])
            for k in range(4)
        ],
        {"D": ["1/4"] * 4},
    ),
    "stationary-relative-perturbation.false": Example(
        [build_birth_death_chain(Fraction(1)), build_birth_death_chain(Fraction(101, 100))],
        {
            "eps": "1/100",
            "μ": build_geometric_distribution(Fraction(1, 100)),
            "ν": build_geometric_distribution(Fraction(101, 1000) ** 2),
        },
    ),
    "symmetric-chain-hitting-ratio.false": Example(
        [
            build_mdp(
                "1/2",
                [[(0, {0: "24/25"} | dict.fromkeys(range(1, 5), "1/100"))]]
                + [[(0, {0: "1/100"} | dict.fromkeys(range(1, 5), "99/400"))]] * 4,
            )
        ],
        {"x": 1, "y": 0},
    ),
    "undominated-action-weights.false": Example(
        [build_mdp("1/2", [[(-1 if a == s else 1, 0) for a in range(3)] + [(0, 0)] for s in range(3)], [0] * 3)],
        {"eps": 1},
    ),
    "interval-hull-optimism.false": Example(
        [build_mdp("1/2", [[(int(s < 4), {a: "1/4", 4 + a % 2: "3/4"}) for a in range(4)] for s in range(6)])]
    ),
    "two-step-aggregation-error.false": Example(
        [build_mdp("99/100", [[(0, 1)], [(1, 2)], [(0, 2)]], [0] * 3, [1, 0, 0])]
    ),
    "doubly-stochastic-euclidean-expansion.false": Example(
        [build_mdp("1/2", [[(0, (s + a) % 4) for a in range(4)] for s in range(4)])], {"f": [1, 0, 0, 0]}
    ),
    "policy-sharpening-loss.false": Example(
        [build_mdp("9999/10000", [[(-1, 0), (0, 1)], [(0, 1)] * 2])], {"σ": [["99/100", "1/100"]] * 2}
    ),
    "ranking-function-hitting-time.false": Example(
        [build_mdp(1, [[(0, 0)]] + [[(-1, {s - 1: "3/4", 5: "1/4"})] for s in range(1, 6)])],
        {"n": 5, "rank": list(range(6)), "goal": 0},
    ),
    "best-block-policy-minimum-loss.false": Example(
        [build_mdp("99/100", [[(1, 1), (0, 0)], [(0, 1), (1, 0)]], [0, 0])], {"eps": 1}
    ),
    "effective-horizon-total.false": Example(
        [build_mdp("5/6", [[(int(s == 0), (s + 1) % 6)] for s in range(6)])], {"n": 6}
    ),
}
