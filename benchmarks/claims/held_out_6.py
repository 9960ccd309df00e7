"""Held-out false claims about finite MDPs, batch 6. The claims and their witnesses are model-written.

`WITNESSES` maps each claim id to an exact counterexample, which is not passed to the search.
"""

from formulas import apply_bellman, build_mdp, define_bellman_update, get_span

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
    all_of,
    claim,
    count,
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


def require_deterministic_chain(m, pi):
    return predicate(
        "the chain is deterministic", forall(m.states, lambda s: exists(m.states, lambda t: m.P(s, pi(s), t) == 1))
    )


def require_unit_step_costs(m, goal):
    return predicate(
        "each step costs 1 until the goal",
        m.discount == 1,
        forall(m.actions_of(goal), lambda a: m.P(goal, a, goal) == 1),
        forall(m.pairs, lambda s, a: m.R(s, a) == ite(s == goal, 0, -1)),
    )


def require_greedy(m, pi, value):
    return forall(m.states, lambda s: m.backup(s, pi(s), value) == apply_bellman(m, value)(s))


def define_soft_value(m, name, tau):
    return quantity(
        name, m.states, lambda value, s: logsumexp(m.actions_of(s), lambda a: m.backup(s, a, value), temperature=tau)
    )


def define_step_expectation(m, pi, steps, function):
    """Define the expectation of `function` at the state that `pi` reaches after each number of `steps`."""
    return sequence("E", steps, m.states, start=function, step=lambda previous, k, s: m.next(s, pi(s)).avg(previous))


@claim("interval-robust-bisimulation.false")
def claim_interval_robust_bisimulation(m: Setting, delta: NonNegative):
    """With positive transitions, bisimilar states have equal robust values for entrywise errors of δ ≤ 1/100."""

    def compute_backup(value, s, a):
        box = distributions(m.states).where(lambda p: norm(m.states, lambda t: p(t) - m.P(s, a, t)) <= delta)
        return m.R(s, a) + m.discount * minimum(box, lambda p: p.avg(value))

    robust = quantity("W", m.states, lambda value, s: maximum(m.actions_of(s), lambda a: compute_backup(value, s, a)))
    return given(
        m.phi.is_model, forall(m.pairs, m.states, lambda s, a, t: m.P(s, a, t) > 0), delta <= Fraction(1, 100)
    ).then(forall(m.phi.pairs, lambda s, t: robust(s) == robust(t)))


@claim("q-star-abstraction-soft-value.false")
def claim_q_star_abstraction_soft_value(m: Setting, tau: Positive):
    """In a block of a Q* abstraction, soft values at temperature τ differ by at most 0.95 γτ ln |A| / (1 − γ)."""
    soft = define_soft_value(m, "soft", tau)
    bound = Fraction(19, 20) * m.discount * tau * ln(count(m.actions)) / (1 - m.discount)
    return given(m.offers_everything, count(m.actions) >= 2, m.discount > 0, m.phi.is_q_star).then(
        forall(m.phi.pairs, lambda s, t: (s == t) | (soft(s) - soft(t) <= bound))
    )


@claim("generalized-policy-improvement-ratio.false")
def claim_generalized_policy_improvement_ratio(m: AnyMdp):
    """For two rewards in [0, 1], generalized improvement of their optimal policies attains 0.55 of V* of the sum."""
    second = m.variant("2", rewards=True)
    combined = m.derived("sum", reward=lambda s, a: m.R(s, a) + second.R(s, a))
    first_policy, second_policy, pi = m.optimal_policy(), second.optimal_policy(), m.policy()

    def get_best_q(s, a):
        return maximum(combined.Q_pi(first_policy, s, a), combined.Q_pi(second_policy, s, a))

    return given(
        m.rewards_within(0, 1),
        second.rewards_within(0, 1),
        forall(m.pairs, lambda s, a: get_best_q(s, a) <= get_best_q(s, pi(s))),
    ).then(forall(m.states, lambda s: combined.V_pi(pi, s) >= Fraction(11, 20) * combined.V(s)))


@claim("off-policy-trace-contraction.false")
def claim_off_policy_trace_contraction(m: AnyMdp, decay: Probability, eps: NonNegative):
    """For policies within ε in L1, off-policy Q(λ) scales the error by at most γ (1 − λ + 0.97 λε) / (1 − γλ)."""
    target, behavior, q, g = m.stochastic_policy("σ"), m.stochastic_policy("b"), table("q", m.pairs), m.discount

    def build_equation(correction, s, a):
        residual = m.backup(s, a, lambda t: target(t).avg(lambda b: q(t, b))) - q(s, a)
        return residual + g * decay * m.next(s, a).avg(lambda t: behavior(t).avg(lambda b: correction(t, b)))

    correction = quantity("Δ", m.pairs, build_equation)
    error = norm(m.pairs, lambda s, a: q(s, a) - m.Q_pi(target, s, a))
    factor = g * (1 - decay + Fraction(97, 100) * decay * eps) / (1 - g * decay)
    return given(g >= Fraction(1, 2), forall(m.states, lambda s: target(s).distance(behavior(s)) <= eps)).then(
        norm(m.pairs, lambda s, a: q(s, a) + correction(s, a) - m.Q_pi(target, s, a)) <= factor * error
    )


@claim("block-policy-approximate-fixed-point.false")
def claim_block_policy_approximate_fixed_point(m: Setting):
    """For rewards in [0, 1], some block policy bounds every block policy's on-policy advantage by 0.9 / (1 − γ)."""
    start = distribution("μ", m.states)
    block_policies = m.policies.where(lambda pi: forall(m.phi.pairs, lambda s, t: pi(s) == pi(t)))

    def compute_advantage(pi, rho):
        return m.occupancy(pi, start).avg(lambda s: m.Q_pi(pi, s, rho(s)) - m.V_pi(pi, s))

    bound = Fraction(9, 10) / (1 - m.discount)
    return given(m.offers_everything, m.rewards_within(0, 1)).then(
        exists(block_policies, lambda pi: forall(block_policies, lambda rho: compute_advantage(pi, rho) <= bound))
    )


@claim("irreducible-cycle-span.false")
def claim_irreducible_cycle_span(m: AnyMdp):
    """For rewards in [0, 1], a policy whose chain is deterministic and irreducible has span(V^π) ≤ 1 + |S| / 10."""
    pi = m.policy()
    return given(
        m.rewards_within(0, 1),
        require_deterministic_chain(m, pi),
        forall(m.states, m.states, lambda s, t: m.occupancy(pi, s)(t) > 0),
    ).then(get_span(m, lambda s: m.V_pi(pi, s)) <= 1 + count(m.states) / 10)


@claim("tasks-majority-policy.false")
def claim_tasks_majority_policy(family: Tasks):
    """For rewards in [0, 1], actions that are each optimal with probability 3/4 attain 0.1 of mean V* at some state."""
    m, prior = family.mdp, family.distribution
    pi = m.policy()
    return given(
        forall(family.tasks, lambda k: family(k).rewards_within(0, 1)),
        forall(m.states, lambda s: prior.chance(lambda k: family(k).is_best(s, pi(s))) >= Fraction(3, 4)),
    ).then(exists(m.states, lambda s: prior.avg(lambda k: 10 * family(k).V_pi(pi, s) - family(k).V(s)) >= 0))


@claim("shortest-path-mixture-cost.false")
def claim_shortest_path_mixture_cost(m: Undiscounted, limit: Positive):
    """At γ = 1, if two policies reach the goal within a mean of T steps, their equal mixture does so within 2T."""
    pi, rho, goal = m.policy("π"), m.policy("ρ"), table("goal", values=m.states)()
    mixture = m.derived(
        "mixture", next=lambda s, a: Distribution(m.states, lambda t: (m.P(s, pi(s), t) + m.P(s, rho(s), t)) / 2)
    )
    return given(
        require_unit_step_costs(m, goal),
        forall(m.states, lambda s: (m.V_pi(pi, s) >= -limit) & (m.V_pi(rho, s) >= -limit)),
    ).then(forall(m.states, lambda s: mixture.V(s) >= -2 * limit))


@claim("shortest-path-exponential-tail.false")
def claim_shortest_path_exponential_tail(m: Undiscounted, n: Natural):
    """At γ = 1, if every mean time to the goal is at most n / 2, the time exceeds n with probability ≤ 1/7 ≈ e⁻²."""
    pi, goal = m.optimal_policy(), table("goal", values=m.states)()
    survival = define_step_expectation(m, pi, up_to(n), lambda s: ite(s == goal, 0, 1))
    return given(require_unit_step_costs(m, goal), forall(m.states, lambda s: -2 * m.V(s) <= n)).then(
        forall(m.states, lambda s: survival(n, s) <= Fraction(1, 7))
    )


@claim("homomorphism-advantage-error.false")
def claim_homomorphism_advantage_error(m: AnyMdp, image: AnyMdp, eps: NonNegative):
    """For γ ≥ 9/10, a homomorphism that merges states with reward error ε changes advantages by ≤ 1.9 ε / (1 − γ)."""
    h = homomorphism(m, image)

    def compute_advantage_error(s, a):
        return m.Q(s, a) - m.V(s) - image.Q(h(s), h.action(s, a)) + image.V(h(s))

    return given(m.discount >= Fraction(9, 10), count(image.states) < count(m.states), h.is_within(eps, 0)).then(
        norm(m.pairs, compute_advantage_error) <= Fraction(19, 10) * eps / (1 - m.discount)
    )


@claim("options-mean-effective-discount.false")
def claim_options_mean_effective_discount(m: AnyMdp, eps: NonNegative):
    """If each option's effective discount has a mean over states ≤ 1/4, a policy with option gaps ≤ ε loses ≤ 20ε."""
    omega = options(m)

    def is_near_greedy(mu):
        return forall(m.states, lambda s: omega.Q(s, mu(s)) >= omega.V(s) - eps)

    return given(
        forall(omega.options, lambda o: 4 * total(m.states, m.states, lambda s, t: omega.P(s, o, t)) <= count(m.states))
    ).then(
        forall(omega.policies.where(is_near_greedy), m.states, lambda mu, s: omega.V(s) - omega.V_pi(mu, s) <= 20 * eps)
    )


@claim("lazy-chain-reward-oscillation.false")
def claim_lazy_chain_reward_oscillation(m: AnyMdp, n: Natural):
    """With self-loop probabilities ≥ 1/2, the expected reward has at most |S| strict local maxima over time."""
    pi, steps = m.policy(), up_to(n)
    reward = define_step_expectation(m, pi, steps, lambda s: m.R(s, pi(s)))

    def count_local_maxima(s):
        return count(
            steps.where(lambda k: (k > 0) & (k < n) & (reward(k, s) > maximum(reward(k - 1, s), reward(k + 1, s))))
        )

    return given(forall(m.states, lambda s: m.P(s, pi(s), s) >= Fraction(1, 2))).then(
        forall(m.states, lambda s: count_local_maxima(s) <= count(m.states))
    )


@claim("pairwise-overlap-minorization.false")
def claim_pairwise_overlap_minorization(m: AnyMdp):
    """If all transition distributions are pairwise within 1/2 in L1, each is at least ν / 10 for one distribution ν."""
    return given(
        forall(m.pairs, m.pairs, lambda s, a, t, b: m.next(s, a).distance(m.next(t, b)) <= Fraction(1, 2))
    ).then(
        exists(
            distributions(m.states), lambda nu: forall(m.pairs, m.states, lambda s, a, t: nu(t) <= 10 * m.P(s, a, t))
        )
    )


@claim("block-transition-center.false")
def claim_block_transition_center(m: Setting, eps: NonNegative):
    """If a block's transition distributions are pairwise within ε in L1, some distribution is within 0.8 ε of each."""

    def has_center(b, a):
        def is_center(p):
            return forall(m.phi.members(b), lambda s: p.distance(m.next(s, a)) <= Fraction(4, 5) * eps)

        return exists(distributions(m.states), is_center)

    return given(m.offers_everything, m.phi.agrees(lambda s, t, a: m.next(s, a).distance(m.next(t, a)) <= eps)).then(
        forall(m.phi.blocks, m.actions, has_center)
    )


@claim("mixture-value-interpolation.false")
def claim_mixture_value_interpolation(m: AnyMdp):
    """If mixtures of two policies with weights 0, 1/3, 2/3 and 1 have one value at a state, so has weight 1/2."""
    pi, rho = m.policy("π"), m.policy("ρ")

    def define_mixture_value(name, weight):
        def build_equation(value, s):
            return (1 - weight) * m.backup(s, pi(s), value) + weight * m.backup(s, rho(s), value)

        return quantity(name, m.states, build_equation)

    lower, middle, upper = (define_mixture_value(f"U{k}", Fraction(k, 6)) for k in (2, 3, 4))

    def has_equal_values(s):
        return all_of(*(value == m.V_pi(pi, s) for value in (lower(s), upper(s), m.V_pi(rho, s))))

    return forall(m.states, lambda s: implies(has_equal_values(s), middle(s) == m.V_pi(pi, s)))


@claim("occupancy-square-root-sum.false")
def claim_occupancy_square_root_sum(m: AnyMdp):
    """On a deterministic chain, the square roots of the occupancy from a state sum to at most 1.5 / sqrt(1 − γ)."""
    pi, bound = m.policy(), Fraction(3, 2) / sqrt(1 - m.discount)
    return given(require_deterministic_chain(m, pi)).then(
        forall(m.states, lambda s: total(m.states, lambda t: sqrt(m.occupancy(pi, s)(t))) <= bound)
    )


@claim("doubly-stochastic-abstract-span.false")
def claim_doubly_stochastic_abstract_span(m: Setting):
    """With one action and doubly stochastic transitions, uniform aggregation multiplies span(V*) by at most 5/2."""
    return given(
        count(m.actions) == 1,
        forall(m.states, lambda t: total(m.pairs, lambda s, a: m.P(s, a, t)) == 1),
        forall(m.phi.pairs, lambda s, t: m.weights(m.phi(s))(s) == m.weights(m.phi(t))(t)),
    ).then(get_span(m.abstract, m.abstract.V) <= Fraction(5, 2) * get_span(m, m.V))


@claim("deeper-lookahead-gain.false")
def claim_deeper_lookahead_gain(m: AnyMdp):
    """Policy improvement by two-step lookahead attains 1/20 of the maximum gain of one-step lookahead."""
    pi, one_step, two_step = m.policy("π"), m.policy("π1"), m.policy("π2")

    def get_value(s):
        return m.V_pi(pi, s)

    def compute_gain(policy):
        return maximum(m.states, lambda s: m.V_pi(policy, s) - get_value(s))

    return given(
        require_greedy(m, one_step, get_value), require_greedy(m, two_step, define_bellman_update(m, "TV", get_value))
    ).then(20 * compute_gain(two_step) >= compute_gain(one_step))


@claim("intermediate-temperature-greedy-policy.false")
def claim_intermediate_temperature_greedy_policy(m: AnyMdp, tau: Positive):
    """An optimal policy that is strictly greedy for the soft Q at temperature τ is greedy at τ / 2 within τ / 20."""
    pi, soft, intermediate = m.optimal_policy(), define_soft_value(m, "U", tau), define_soft_value(m, "W", tau / 2)

    def require_margin(value, margin):
        return forall(m.pairs, lambda s, a: (a == pi(s)) | (m.backup(s, pi(s), value) - m.backup(s, a, value) > margin))

    return given(m.offers_everything, require_margin(soft, 0)).then(require_margin(intermediate, -tau / 20))


@claim("persistent-reward-order.false")
def claim_persistent_reward_order(m: AnyMdp, n: Natural):
    """If expected rewards order all states alike in steps 0 to n ≥ 4 |S|, the values have that order."""
    pi, steps = m.policy(), up_to(n)
    reward = define_step_expectation(m, pi, steps, lambda s: m.R(s, pi(s)))

    def preserves_order(function):
        return forall(
            m.states, m.states, lambda s, t: implies(reward(0, s) <= reward(0, t), function(s) <= function(t))
        )

    return given(n >= 4 * count(m.states), forall(steps, lambda k: preserves_order(lambda s: reward(k, s)))).then(
        preserves_order(lambda s: m.V_pi(pi, s))
    )


WITNESSES = {
    "interval-robust-bisimulation.false": Example(
        [
            build_mdp(
                "1/2",
                [[(0, {0: "1/4", 1: "1/4", 2: "499/1000", 3: "1/1000"})]]
                + [[(reward, dict.fromkeys(range(4), "1/4"))] for reward in (0, 1, 1)],
                [0, 0, 1, 1],
            )
        ],
        {"delta": "1/100"},
    ),
    "q-star-abstraction-soft-value.false": Example(
        [build_mdp("1/2", [[(0, 0)] * 2, [(0, 2)] * 2, [(0, 2), (-10, 2)]], [0, 0, 1])], {"tau": 1}
    ),
    "generalized-policy-improvement-ratio.false": Example(
        [build_mdp("99/100", [[(1, 0), (0, 0), (0, 1)], [(1, 1), (0, 1), ("99/100", 1)]])],
        {"R_2": [[0, 1, 0], [0, 1, "99/100"]]},
    ),
    "off-policy-trace-contraction.false": Example(
        [build_mdp("1/2", [[(0, 0)] * 2])],
        {"decay": "1/2", "eps": 1, "σ": [[1, 0]], "b": [["1/2", "1/2"]], "q": [[1, -1]]},
    ),
    "block-policy-approximate-fixed-point.false": Example(
        [build_mdp("99/100", [[(0, 0), (0, 1)], [(1, 1), (0, 2)], [(0, 3), (0, 2)], [(0, 0), (1, 3)]], [0] * 4)],
        {"μ": [1, 0, 0, 0]},
    ),
    "irreducible-cycle-span.false": Example([build_mdp("9/10", [[(int(s < 4), (s + 1) % 8)] for s in range(8)])]),
    "tasks-majority-policy.false": Example(
        [build_mdp("1/2", [[(0, task), (int(s == task), task)] for s in range(4)]) for task in range(4)],
        {"D": ["1/4"] * 4},
    ),
    "shortest-path-mixture-cost.false": Example(
        [build_mdp(1, [[(0, 0)] * 2] + [[(-1, s - 1), (-1, (s + 1) % 8)] for s in range(1, 8)])],
        {"limit": 7, "goal": 0, "π": (0,) * 8, "ρ": (1,) * 8},
    ),
    "shortest-path-exponential-tail.false": Example(
        [
            build_mdp(
                1, [[(0, 0)], [(-1, 0)], [(-1, 1)], [(-1, 2)]] + [[(-1, {0: "1/3", s: "2/3"})] for s in range(3, 7)]
            )
        ],
        {"n": 6, "goal": 0},
    ),
    "homomorphism-advantage-error.false": Example(
        [
            build_mdp("9/10", [[(1, 0), (-1, 1)], [(-1, 2)] * 2, [(-1, 1)] * 2]),
            build_mdp("9/10", [[(0, 0), (0, 1)], [(0, 1)] * 2]),
        ],
        {"eps": 1, "f_h": [0, 1, 1], "g_h": [[0, 1]] * 3},
    ),
    "options-mean-effective-discount.false": Example(
        [build_mdp("99/100", [[(int(s == 0), s), (0, s)] for s in range(4)])],
        {"eps": 1, "π_O": [[[1, 0]] * 4, [[0, 1]] * 4], "I_O": [[True] * 2] * 4, "β_O": [[1, 1]] + [[0, 0]] * 3},
    ),
    "lazy-chain-reward-oscillation.false": Example(
        [build_mdp("1/2", [[(s * s, {s: "1/2", (s + 1) % 3: "1/2"})] for s in range(3)])], {"n": 24}
    ),
    "pairwise-overlap-minorization.false": Example(
        [build_mdp("1/2", [[(0, {t: "1/4" for t in range(5) if t != s})] for s in range(5)])]
    ),
    "block-transition-center.false": Example([build_mdp("1/2", [[(0, s)] for s in range(6)], [0] * 6)], {"eps": 2}),
    "mixture-value-interpolation.false": Example(
        [build_mdp("1/2", [[(0, 0), (reward, (s + 1) % 4)] for s, reward in enumerate((-1, 11, -36, 36))])],
        {"π": (0,) * 4, "ρ": (1,) * 4},
    ),
    "occupancy-square-root-sum.false": Example([build_mdp("1/2", [[(0, min(s + 1, 5))] for s in range(6)])]),
    "doubly-stochastic-abstract-span.false": Example(
        [
            build_mdp(
                "99/100",
                [[(reward, (s + 1) % 6)] for s, reward in enumerate((-99, 1, 1, 100, 0, 0))],
                [0, 1, 2, 3, 2, 1],
                [1, "1/2", "1/2", 1, "1/2", "1/2"],
            )
        ]
    ),
    "deeper-lookahead-gain.false": Example(
        [build_mdp("99/100", [[(0, 0), (1, 0), (0, 1)], [(0, 2), (3, 2)], [(0, 2)]])], {"π": (0, 0, 0)}
    ),
    "intermediate-temperature-greedy-policy.false": Example(
        [
            build_mdp(
                "9/10",
                [[(0, 1), (0, 2), (-20, 1)], [(0, 1), ("-1/1000", 1), (-20, 1)], [("1/100", 2), (-1, 2), (-1, 2)]],
            )
        ],
        {"tau": 2},
    ),
    "persistent-reward-order.false": Example(
        [build_mdp("99/100", [[(0, 0)], [(4, 1)], [(5, {0: "1/100", 2: "99/100"})]])], {"n": 12}
    ),
}
