"""Held-out false claims about finite MDPs, batch 5. The claims and their witnesses are model-written.

`WITNESSES` maps each claim id to an exact counterexample, which is not passed to the search.
"""

from formulas import bound_loss, build_mdp, get_span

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
    ln,
    logsumexp,
    maximum,
    minimum,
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


def get_variance(p, function):
    return p.avg(lambda x: function(x) ** 2) - p.avg(function) ** 2


@claim("quadratic-hitting-cost.false")
def claim_quadratic_hitting_cost(m: Undiscounted):
    """At γ = 1, with step costs in [0, 1] and positive probabilities of at least 1/3, V* is at least −3 |S|²."""
    return given(
        m.discount == 1,
        m.rewards_within(-1, 0),
        forall(m.pairs, m.states, lambda s, a, t: (m.P(s, a, t) == 0) | (m.P(s, a, t) >= Fraction(1, 3))),
    ).then(forall(m.states, lambda s: m.V(s) >= -3 * count(m.states) ** 2))


@claim("discounted-shortest-path-error.false")
def claim_discounted_shortest_path_error(m: Undiscounted, beta: Probability):
    """At γ = 1 with unit step costs, discounting by β < 1 increases V*(s) by at most 10 (1 − β) V*(s)²."""
    goal, discounted = table("goal", values=m.states)(), m.derived("discounted", discount=beta)
    return given(
        m.discount == 1,
        beta < 1,
        forall(m.actions_of(goal), lambda a: m.P(goal, a, goal) == 1),
        forall(m.pairs, lambda s, a: m.R(s, a) == ite(s == goal, 0, -1)),
    ).then(forall(m.states, lambda s: discounted.V(s) - m.V(s) <= 10 * (1 - beta) * m.V(s) ** 2))


@claim("chi-square-simulation-constant.false")
def claim_chi_square_simulation_constant(m: AnyMdp, eps: NonNegative):
    """For rewards in [0, 1], a model within χ² divergence ε increases V* by at most 0.48 sqrt(ε / (1 − γ)³)."""
    model = m.variant("model", transitions=True)

    def compute_divergence(s, a):
        support = m.states.where(lambda t: m.P(s, a, t) > 0)
        return total(support, lambda t: (model.P(s, a, t) - m.P(s, a, t)) ** 2 / m.P(s, a, t))

    bound = Fraction(12, 25) * sqrt(eps / (1 - m.discount) ** 3)
    return given(
        m.rewards_within(0, 1),
        forall(m.pairs, m.states, lambda s, a, t: implies(m.P(s, a, t) == 0, model.P(s, a, t) == 0)),
        forall(m.pairs, lambda s, a: compute_divergence(s, a) <= eps),
    ).then(forall(m.states, lambda s: model.V(s) - m.V(s) <= bound))


@claim("common-reward-period.false")
def claim_common_reward_period(m: AnyMdp, n: Natural):
    """On a deterministic chain with n ≥ 2 |S|, the rewards at step n equal those at some step in [n − |S|, n)."""
    pi, steps = m.policy(), up_to(n)
    reward = sequence(
        "r",
        steps,
        m.states,
        start=lambda s: m.R(s, pi(s)),
        step=lambda previous, k, s: m.next(s, pi(s)).avg(previous),
    )
    earlier_steps = steps.where(lambda k: (k < n) & (k + count(m.states) >= n))
    return given(
        forall(m.states, lambda s: exists(m.states, lambda t: m.P(s, pi(s), t) == 1)), n >= 2 * count(m.states)
    ).then(exists(earlier_steps, lambda k: forall(m.states, lambda s: reward(k, s) == reward(n, s))))


@claim("two-step-options-loss.false")
def claim_two_step_options_loss(m: AnyMdp, eps: NonNegative):
    """For γ ≥ 9/10, options of at least 2 steps whose best backup of V* is within ε lose ≤ 0.95 ε / (1 − γ²)."""
    omega, g = options(m), m.discount
    first_step_continues = forall(
        omega.pairs,
        lambda s, o: omega.action(s, o).avg(lambda a: m.next(s, a).avg(lambda t: omega.termination(t, o))) == 0,
    )
    return given(
        g >= Fraction(9, 10),
        predicate("no option terminates after one step", first_step_continues),
        forall(m.states, lambda s: exists(omega.options_of(s), lambda o: omega.backup(s, o, m.V) >= m.V(s) - eps)),
    ).then(forall(m.states, lambda s: m.V(s) - omega.V(s) <= Fraction(19, 20) * eps / (1 - g**2)))


@claim("approximate-symmetry-orbit.false")
def claim_approximate_symmetry_orbit(m: AnyMdp, eps: NonNegative, n: Natural):
    """On an orbit of an automorphism with reward error ε and exact transitions, V* varies by at most 2ε / (1 − γ)."""
    h = homomorphism(m, m)
    orbit_value = sequence("U", up_to(n), m.states, start=m.V, step=lambda previous, k, s: previous(h(s)))
    return given(h.is_within(eps, 0)).then(
        forall(m.states, lambda s: orbit_value(n, s) - m.V(s) <= 2 * eps / (1 - m.discount))
    )


@claim("homomorphism-soft-value.false")
def claim_homomorphism_soft_value(m: AnyMdp, image: AnyMdp, tau: Positive):
    """An exact homomorphism onto fewer actions B decreases the soft value by at most 1.1 τ ln(|A| / |B|) / (1 − γ)."""
    h = homomorphism(m, image)

    def define_soft_value(name, mdp):
        def build_equation(value, s):
            return logsumexp(mdp.actions_of(s), lambda a: mdp.backup(s, a, value), temperature=tau)

        return quantity(name, mdp.states, build_equation)

    ground, abstract = define_soft_value("U", m), define_soft_value("W", image)
    bound = Fraction(11, 10) * tau * ln(count(m.actions) / count(image.actions)) / (1 - m.discount)
    return given(
        m.offers_everything, image.offers_everything, count(image.actions) < count(m.actions), h.is_exact
    ).then(forall(m.states, lambda s: ground(s) - abstract(h(s)) <= bound))


@claim("robust-radius-doubling.false")
def claim_robust_radius_doubling(m: AnyMdp, delta: NonNegative):
    """For γ ≤ 1/2, doubling the radius δ of L1 balls on the nominal support scales a policy's robust loss by ≤ 5."""
    pi = m.policy()

    def define_robust_value(name, radius):
        def build_equation(value, s):
            nominal = m.next(s, pi(s))
            ball = distributions(m.states).where(
                lambda p: (
                    (p.distance(nominal) <= radius) & forall(m.states, lambda t: implies(nominal(t) == 0, p(t) == 0))
                )
            )
            return m.R(s, pi(s)) + m.discount * minimum(ball, lambda p: p.avg(value))

        return quantity(name, m.states, build_equation)

    before, after = define_robust_value("U", delta), define_robust_value("W", 2 * delta)
    return given(m.discount <= Fraction(1, 2)).then(
        forall(m.states, lambda s: m.V_pi(pi, s) - after(s) <= 5 * (m.V_pi(pi, s) - before(s)))
    )


@claim("block-minimax-action-gap.false")
def claim_block_minimax_action_gap(m: Setting):
    """Each block has an action distribution whose mean gap in each member is at most 0.7 of the maximum action gap."""
    gap = define("gap", m.pairs, lambda s, a: m.V(s) - m.Q(s, a))
    bound = Fraction(7, 10) * maximum(m.pairs, gap)

    def bound_mean_gap(b, p):
        return forall(m.phi.members(b), lambda s: p.avg(lambda a: gap(s, a)) <= bound)

    return given(m.offers_everything).then(
        forall(m.phi.blocks, lambda b: exists(distributions(m.actions), lambda p: bound_mean_gap(b, p)))
    )


@claim("exact-mixing-time.false")
def claim_exact_mixing_time(m: AnyMdp, n: Natural):
    """If a positive chain's n-step distribution is independent of the start for some n ≥ 3, so is its 3-step one."""
    pi = m.policy()
    power = sequence(
        "T",
        up_to(n),
        m.states,
        m.states,
        start=lambda s, t: ite(s == t, 1, 0),
        step=lambda previous, k, s, t: m.next(s, pi(s)).avg(lambda u: previous(u, t)),
    )

    def has_equal_rows(k):
        return forall(m.states, m.states, m.states, lambda s, t, u: power(k, s, u) == power(k, t, u))

    return given(n >= 3, forall(m.states, m.states, lambda s, t: m.P(s, pi(s), t) > 0), has_equal_rows(n)).then(
        has_equal_rows(3)
    )


@claim("tasks-start-optimal-triples.false")
def claim_tasks_start_optimal_triples(family: Tasks):
    """With two actions, if any three tasks share a policy that is optimal from the start state, all tasks do."""
    m = family.mdp
    start = table("start", values=m.states)()

    def is_optimal(pi, k):
        return family(k).V_pi(pi, start) == family(k).V(start)

    def has_common_policy(i, j, k):
        return exists(m.policies, lambda pi: is_optimal(pi, i) & is_optimal(pi, j) & is_optimal(pi, k))

    return given(count(m.actions) == 2, forall(family.tasks, family.tasks, family.tasks, has_common_policy)).then(
        exists(m.policies, lambda pi: forall(family.tasks, lambda k: is_optimal(pi, k)))
    )


@claim("tasks-value-standard-deviation.false")
def claim_tasks_value_standard_deviation(family: Tasks, sigma: Positive):
    """With shared transitions, rewards with standard deviation ≤ σ over tasks give V* one of ≤ 1.5 σ / (1 − γ)."""
    m = family.mdp

    def compute_deviation(function):
        return sqrt(get_variance(family.distribution, function))

    bound = Fraction(3, 2) * sigma / (1 - m.discount)
    return given(
        forall(family.tasks, family.tasks, m.pairs, lambda j, k, s, a: family(j).next(s, a) == family(k).next(s, a)),
        forall(m.pairs, lambda s, a: get_variance(family.distribution, lambda k: family(k).R(s, a)) <= sigma**2),
    ).then(forall(m.states, lambda s: compute_deviation(lambda k: family(k).V(s)) <= bound))


@claim("squared-discount-coverage.false")
def claim_squared_discount_coverage(m: AnyMdp):
    """For γ ≥ 1/2, a stochastic policy's occupancy is at most 100 times its occupancy at discount γ²."""
    sigma, start = m.stochastic_policy(), distribution("μ", m.states)
    short = m.derived("short", discount=m.discount**2)
    return given(m.discount >= Fraction(1, 2)).then(
        forall(m.states, lambda s: m.occupancy(sigma, start)(s) <= 100 * short.occupancy(sigma, start)(s))
    )


@claim("short-horizon-span.false")
def claim_short_horizon_span(m: AnyMdp):
    """Decreasing the discount to β in [1/2, γ] multiplies span(V*) by at most 1.9."""
    short = m.variant("short", discount=True)
    return given(short.discount >= Fraction(1, 2), short.discount <= m.discount).then(
        get_span(m, short.V) <= Fraction(19, 10) * get_span(m, m.V)
    )


@claim("entropic-risk-variance-bound.false")
def claim_entropic_risk_variance_bound(m: AnyMdp, tau: Positive):
    """For rewards in [0, 1] and τ ≥ 1, the entropic value exceeds V^π by ≤ 2γ max Var(V^π) / (τ (1 − γ)) + 1/100."""
    pi, g = m.policy(), m.discount
    entropic = quantity(
        "W", m.states, lambda value, s: m.R(s, pi(s)) + g * logsumexp(m.next(s, pi(s)), value, temperature=tau)
    )
    variance = maximum(m.states, lambda s: get_variance(m.next(s, pi(s)), lambda t: m.V_pi(pi, t)))
    bound = 2 * g * variance / (tau * (1 - g)) + Fraction(1, 100)
    return given(m.rewards_within(0, 1), tau >= 1).then(
        forall(m.states, lambda s: entropic(s) - m.V_pi(pi, s) <= bound)
    )


@claim("greedy-merging-block-count.false")
def claim_greedy_merging_block_count(m: Setting, eps: NonNegative):
    """A Q*-ε partition in which no two blocks can be merged has at most one more block than any Q*-ε partition."""
    phi, psi = m.phi, partition(m, "ψ")

    def has_distant_pair(b, c):
        return exists(phi.members(b), phi.members(c), m.actions, lambda s, t, a: abs(m.Q(s, a) - m.Q(t, a)) > eps)

    is_maximal = forall(phi.blocks, phi.blocks, lambda b, c: (b == c) | has_distant_pair(b, c))
    return given(
        m.offers_everything,
        phi.q_star_within(eps),
        psi.q_star_within(eps),
        predicate("no two blocks can be merged", is_maximal),
    ).then(phi.size <= psi.size + 1)


@claim("bisimulation-meet.false")
def claim_bisimulation_meet(m: Setting):
    """The coarsest common refinement of two bisimulations is a bisimulation."""
    phi, psi = m.phi, partition(m, "ψ")
    meet = partition(m, "χ", by=lambda s, t: (phi(s) == phi(t)) & (psi(s) == psi(t)))
    return given(phi.is_model, psi.is_model).then(meet.is_model)


@claim("local-deviation-additivity.false")
def claim_local_deviation_additivity(m: AnyMdp, eps: NonNegative):
    """If switching an optimal policy to π in any three or fewer states loses at most ε, π loses at most 5 |S| ε."""
    optimal, pi = m.optimal_policy("optimal"), m.policy()

    def is_local_deviation(candidate):
        switch_count = count(m.states.where(lambda s: candidate(s) != optimal(s)))
        return (switch_count <= 3) & forall(m.states, lambda s: (candidate(s) == optimal(s)) | (candidate(s) == pi(s)))

    return given(forall(m.policies.where(is_local_deviation), lambda candidate: bound_loss(m, candidate, eps))).then(
        bound_loss(m, pi, 5 * count(m.states) * eps)
    )


@claim("action-repeat-extension.false")
def claim_action_repeat_extension(m: AnyMdp, n: Natural):
    """If each state has an action that is optimal to repeat for 3 steps, it has one for any n ≥ 3 steps."""
    repeated = sequence(
        "B",
        up_to(n),
        m.states,
        m.actions,
        start=lambda s, a: m.V(s),
        step=lambda previous, k, s, a: m.backup(s, a, lambda t: previous(t, a)),
    )

    def is_lossless(k):
        return forall(m.states, lambda s: exists(m.actions, lambda a: repeated(k, s, a) == m.V(s)))

    return given(m.offers_everything, n >= 3, is_lossless(3)).then(is_lossless(n))


@claim("abstract-behavior-cloning.false")
def claim_abstract_behavior_cloning(m: Setting):
    """Averaging a policy by its occupancy over the blocks of a Q* abstraction multiplies its mean loss by ≤ 20."""
    pi, sigma, start = m.policy(), m.stochastic_policy(), distribution("μ", m.states)

    def compute_frequency_error(b, a):
        return total(m.phi.members(b), lambda s: m.occupancy(pi, start)(s) * (sigma(s)(a) - ite(pi(s) == a, 1, 0)))

    def compute_mean_loss(policy):
        return start.avg(lambda s: m.V(s) - m.V_pi(policy, s))

    return given(
        m.offers_everything,
        m.phi.is_q_star,
        forall(m.states, lambda s: start(s) > 0),
        forall(m.phi.pairs, lambda s, t: sigma(s) == sigma(t)),
        forall(m.phi.blocks, m.actions, lambda b, a: compute_frequency_error(b, a) == 0),
    ).then(compute_mean_loss(sigma) <= 20 * compute_mean_loss(pi))


def build_chain_rows(state_count, probability, get_fallback, rewards):
    """Build one-action rows that advance with `probability`, else go to `get_fallback(s)`. The last state absorbs."""
    last = state_count - 1
    rows = [[(rewards[0], {s + 1: probability, get_fallback(s): 1 - probability})] for s in range(last)]
    return [*rows, [(rewards[1], last)]]


WITNESSES = {
    "quadratic-hitting-cost.false": Example(
        [build_mdp(1, build_chain_rows(5, Fraction(1, 3), lambda s: max(s - 1, 0), (-1, 0)))]
    ),
    "discounted-shortest-path-error.false": Example(
        [build_mdp(1, [[(-1, {1: "1/100", 2: "99/100"})], [(-1, {1: "99/100", 2: "1/100"})], [(0, 2)]])],
        {"beta": "99/100", "goal": 2},
    ),
    "chi-square-simulation-constant.false": Example(
        [build_mdp("99/100", [[(1, successors)], [(0, 1)]]) for successors in ({0: "99/100", 1: "1/100"}, 0)],
        {"eps": "1/99"},
    ),
    "common-reward-period.false": Example(
        [build_mdp("1/2", [[(1, 1)], [(0, 0)], [(1, 3)], [(0, 4)], [(0, 2)]])], {"n": 10}
    ),
    "two-step-options-loss.false": Example(
        [build_mdp("9/10", [[(1, 1 - s), (0, 1 - s)] for s in range(2)])],
        {"eps": "19/10", "π_O": [[[0, 1]] * 2] * 2, "I_O": [[True, False], [False, True]], "β_O": [[1, 0], [0, 1]]},
    ),
    "approximate-symmetry-orbit.false": Example(
        [build_mdp("1/2", [[(min(s, 6 - s), s)] for s in range(6)])],
        {"eps": 1, "n": 3, "f_h": [1, 2, 3, 4, 5, 0], "g_h": [[0]] * 6},
    ),
    "homomorphism-soft-value.false": Example(
        [build_mdp("1/2", [[(5, 0), (5, 0), (0, 0)]]), build_mdp("1/2", [[(5, 0), (0, 0)]])],
        {"tau": 1, "f_h": [0], "g_h": [[0, 0, 1]]},
    ),
    "robust-radius-doubling.false": Example(
        [build_mdp("1/2", build_chain_rows(4, Fraction(1, 1000), lambda s: 0, (1, 0)))], {"delta": "1/5"}
    ),
    "block-minimax-action-gap.false": Example(
        [build_mdp("1/2", [[(int(s == a), s) for a in range(4)] for s in range(4)], [0] * 4)]
    ),
    "exact-mixing-time.false": Example(
        [build_mdp("1/2", [[(0, {t: "3/5" if t == min(s + 1, 4) else "1/10" for t in range(5)})] for s in range(5)])],
        {"n": 4},
    ),
    "tasks-start-optimal-triples.false": Example(
        [
            build_mdp("1/2", [*rows, [(0, 3)] * 2])
            for rows in (
                [[(0, 3), (-1, 3)], [(0, 3)] * 2, [(0, 3)] * 2],
                [[(0, 1), (0, 3)], [(0, 3), (-1, 3)], [(0, 3)] * 2],
                [[(0, 1)] * 2, [(0, 2), (0, 3)], [(0, 3), (-1, 3)]],
                [[(0, 2)] * 2, [(0, 3)] * 2, [(-1, 3), (0, 3)]],
            )
        ],
        {"start": 0},
    ),
    "tasks-value-standard-deviation.false": Example(
        [build_mdp("1/2", [[(int(a == task), 0) for a in range(3)]]) for task in range(4)],
        {"sigma": "1/10", "D": ["1/100", "1/100", "1/100", "97/100"]},
    ),
    "squared-discount-coverage.false": Example(
        [build_mdp("1/2", build_chain_rows(6, Fraction(1, 100), lambda s: s, (0, 0)))],
        {"σ": [[1]] * 6, "μ": [1, 0, 0, 0, 0, 0]},
    ),
    "short-horizon-span.false": Example(
        [build_mdp("99/100", [[(1, 1)], [(0, 1)], [("-99/100", 3)], [("1/100", 3)]])], {"γ_short": "1/2"}
    ),
    "entropic-risk-variance-bound.false": Example(
        [build_mdp("9/10", [[(0, {0: "9999/10000", 1: "1/10000"})], [(1, 1)]])], {"tau": 1}
    ),
    "greedy-merging-block-count.false": Example(
        [build_mdp("1/2", [[(reward, 0)] for reward in (0, 10, 15, 21, 25, 32, 36)], [0, 1, 1, 2, 3, 3, 4])],
        {"eps": 10, "ψ": [0, 0, 1, 1, 1, 2, 2]},
    ),
    "bisimulation-meet.false": Example(
        [build_mdp("1/2", [[(0, {0: "1/2", 4: "1/2"})]] + [[(0, {2: "1/2", 3: "1/2"})]] * 4, [0, 0, 0, 1, 1])],
        {"ψ": [0, 0, 1, 0, 1]},
    ),
    "local-deviation-additivity.false": Example(
        [build_mdp("99/100", [[(0, s), (-1, (s + 1) % 4)] for s in range(4)])], {"eps": 3, "π": (1, 1, 1, 1)}
    ),
    "action-repeat-extension.false": Example(
        [build_mdp("1/2", [[(0, 1), (-1, 3)], [(0, 2), (0, 3)], [(0, 3), (0, 3)], [(-1, 3), (0, 3)]])], {"n": 4}
    ),
    "abstract-behavior-cloning.false": Example(
        [build_mdp("9/10", [[(0, 0), (0, 2)], [(0, 2), (0, 1)], [(0, 2), (-1, 2)]], [0, 0, 1])],
        {"π": (0, 1, 1), "σ": [["1/2", "1/2"], ["1/2", "1/2"], [0, 1]], "μ": ["99/200", "99/200", "1/100"]},
    ),
}
