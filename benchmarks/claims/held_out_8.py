"""Held-out false claims about finite MDPs, batch 8. The claims and their witnesses are model-written.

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


def require_determinism(m):
    return predicate(
        "transitions are deterministic", forall(m.pairs, lambda s, a: exists(m.states, lambda t: m.P(s, a, t) == 1))
    )


def require_absorbing_goal(m, goal):
    return forall(m.actions_of(goal), lambda a: (m.R(goal, a) == 0) & (m.P(goal, a, goal) == 1))


def require_greedy(m, policy, function):
    return forall(m.states, lambda s: m.backup(s, policy(s), function) == apply_bellman(m, function)(s))


@claim("turnpike-horizon.false")
def claim_turnpike_horizon(m: AnyMdp, n: Natural):
    """With deterministic transitions and γ ≤ 1/2, greedy policies after n ≥ 5 |S| Bellman updates of 0 are optimal."""
    pi = m.policy()
    iterate = sequence("U", up_to(n), m.states, start=0, step=lambda previous, k, s: apply_bellman(m, previous)(s))
    return given(
        require_determinism(m),
        m.discount <= Fraction(1, 2),
        n >= 5 * count(m.states),
        require_greedy(m, pi, lambda s: iterate(n, s)),
    ).then(m.is_optimal(pi))


@claim("option-interruption-initiation.false")
def claim_option_interruption_initiation(m: AnyMdp):
    """For rewards in [0, 1], selecting an optimal option anew at each step loses at most 0.9 / (1 − γ) against it."""
    omega = options(m)
    mu = omega.policy()
    interrupted = quantity("U", m.states, lambda value, s: omega.action(s, mu(s)).avg(lambda a: m.backup(s, a, value)))
    return given(m.rewards_within(0, 1), forall(m.states, lambda s: omega.Q(s, mu(s)) == omega.V(s))).then(
        forall(m.states, lambda s: omega.V(s) - interrupted(s) <= Fraction(9, 10) / (1 - m.discount))
    )


@claim("on-policy-gradient-domination.false")
def claim_on_policy_gradient_domination(m: AnyMdp):
    """With action probabilities ≥ 1/4, the loss is at most 100 / (1 − γ) times the on-policy mean maximum advantage."""
    sigma = m.stochastic_policy()
    advantage = define(
        "advantage", m.states, lambda s: maximum(m.actions_of(s), lambda a: m.Q_pi(sigma, s, a)) - m.V_pi(sigma, s)
    )
    return given(forall(m.pairs, lambda s, a: sigma(s)(a) >= Fraction(1, 4))).then(
        forall(
            m.states,
            lambda s: m.V(s) - m.V_pi(sigma, s) <= 100 * m.occupancy(sigma, s).avg(advantage) / (1 - m.discount),
        )
    )


@claim("reward-interpolation-switches.false")
def claim_reward_interpolation_switches(m: AnyMdp):
    """With two actions, a state's optimal action does not alternate over five equally spaced scalarization weights."""
    slope = table("slope", m.pairs)
    models = [m.derived(f"weight{k}", reward=lambda s, a, k=k: m.R(s, a) + k * slope(s, a)) for k in range(5)]

    def has_alternation(s, a, b):
        return all_of(*((-1) ** k * (model.Q(s, a) - model.Q(s, b)) > 0 for k, model in enumerate(models)))

    return given(m.offers_everything, count(m.actions) == 2).then(
        ~exists(m.states, m.actions, m.actions, has_alternation)
    )


@claim("conserving-policy-without-short-cycles.false")
def claim_conserving_policy_without_short_cycles(m: Undiscounted):
    """At γ = 1 with rewards in [0, 1], a V*-greedy policy with no 1- or 2-cycle outside the goal is optimal."""
    pi, goal = m.policy(), table("goal", values=m.states)()
    has_no_short_cycle = predicate(
        "π has no short cycle",
        forall(m.states, m.states, lambda s, t: (s == goal) | (m.P(s, pi(s), t) * m.P(t, pi(t), s) == 0)),
    )
    return given(
        m.discount == 1,
        m.rewards_within(0, 1),
        require_absorbing_goal(m, goal),
        has_no_short_cycle,
        require_greedy(m, pi, m.V),
    ).then(bound_loss(m, pi, 0))


@claim("reversed-chain-lumpability.false")
def claim_reversed_chain_lumpability(m: Setting):
    """If a positive doubly stochastic chain is lumpable over blocks of equal size, so is its time reversal."""
    pi, phi = m.policy(), m.phi

    def get_inflow(b, t):
        return total(phi.members(b), lambda s: m.P(s, pi(s), t))

    return given(
        forall(m.states, m.states, lambda s, t: m.P(s, pi(s), t) > 0),
        forall(phi.blocks, lambda b: count(phi.members(b)) * phi.size == count(m.states)),
        forall(m.states, lambda t: total(m.states, lambda s: m.P(s, pi(s), t)) == 1),
        forall(phi.pairs, phi.blocks, lambda s, t, b: phi.mass(s, pi(s), b) == phi.mass(t, pi(t), b)),
    ).then(forall(phi.pairs, phi.blocks, lambda s, t, b: get_inflow(b, s) == get_inflow(b, t)))


@claim("one-step-concentrability.false")
def claim_one_step_concentrability(m: AnyMdp):
    """On a deterministic chain with μP ≤ 2μ, a table's L2(μ) error is at most 3 / (1 − γ) times its L2(μ) residual."""
    pi, mu, f = m.policy(), distribution("μ", m.states), table("f", m.states)
    error = sqrt(mu.avg(lambda s: (f(s) - m.V_pi(pi, s)) ** 2))
    residual = sqrt(mu.avg(lambda s: (f(s) - m.backup(s, pi(s), f)) ** 2))
    return given(
        require_determinism(m), forall(m.states, lambda t: mu.avg(lambda s: m.P(s, pi(s), t)) <= 2 * mu(t))
    ).then(error <= 3 * residual / (1 - m.discount))


@claim("soft-bias-on-optimal-trajectory.false")
def claim_soft_bias_on_optimal_trajectory(m: AnyMdp, tau: Positive):
    """The soft value exceeds V* by at most 5τ plus 10 times the discounted sum of one-step soft biases under π*."""
    pi = m.optimal_policy()

    def apply_soft_backup(value, s):
        return logsumexp(m.actions_of(s), lambda a: m.backup(s, a, value), temperature=tau)

    soft = quantity("soft", m.states, apply_soft_backup)
    bias = quantity(
        "bias",
        m.states,
        lambda value, s: apply_soft_backup(m.V, s) - m.V(s) + m.discount * m.next(s, pi(s)).avg(value),
    )
    return given(m.offers_everything).then(forall(m.states, lambda s: soft(s) - m.V(s) <= 5 * tau + 10 * bias(s)))


@claim("tasks-pairwise-abstraction-confidence.false")
def claim_tasks_pairwise_abstraction_confidence(family: Tasks, delta: Probability):
    """If each pair in a block has equal Q* with probability ≥ 1 − δ, all pairs do with probability ≥ 1 − 2δ."""
    m = family.mdp
    psi = partition(m, "ψ")

    def are_equivalent(k, s, t):
        return forall(m.actions, lambda a: family(k).Q(s, a) == family(k).Q(t, a))

    def is_abstraction(k):
        return forall(psi.pairs, lambda s, t: are_equivalent(k, s, t))

    return given(
        m.offers_everything,
        forall(psi.pairs, lambda s, t: family.distribution.chance(lambda k: are_equivalent(k, s, t)) >= 1 - delta),
    ).then(family.distribution.chance(is_abstraction) >= 1 - 2 * delta)


@claim("tasks-second-order-bias.false")
def claim_tasks_second_order_bias(family: Tasks, eps: NonNegative):
    """For shared rewards in [0, 1] and tasks within ε in L1, the mean model's V^π has bias ≤ 10ε² / (1 − γ)²."""
    m = family.mdp
    pi = m.policy()
    mean_model_value = quantity(
        "U", m.states, lambda value, s: family.distribution.avg(lambda k: family(k).backup(s, pi(s), value))
    )

    def are_close(j, k, s, a):
        first, second = family(j), family(k)
        return (first.R(s, a) == second.R(s, a)) & (first.next(s, a).distance(second.next(s, a)) <= eps)

    def get_bias(s):
        return mean_model_value(s) - family.distribution.avg(lambda k: family(k).V_pi(pi, s))

    return given(
        forall(family.tasks, lambda k: family(k).rewards_within(0, 1)),
        forall(family.tasks, family.tasks, m.pairs, are_close),
    ).then(norm(m.states, get_bias) <= 10 * eps**2 / (1 - m.discount) ** 2)


@claim("homomorphism-exact-on-optimal-actions.false")
def claim_homomorphism_exact_on_optimal_actions(m: AnyMdp, image: AnyMdp, eps: NonNegative):
    """A homomorphism with L1 error ε, and none on rewards or optimal actions, loses ≤ 10ε span(V*) / (1 − γ)."""
    h, pi, image_pi = homomorphism(m, image), m.policy(), image.optimal_policy()
    return given(
        h.is_within(0, eps),
        forall(m.pairs, lambda s, a: implies(m.is_best(s, a), h.mass_error(s, a) == 0)),
        h.is_lifting(pi, image_pi),
    ).then(bound_loss(m, pi, 10 * eps * get_span(m, m.V) / (1 - m.discount)))


@claim("rolling-horizon-total.false")
def claim_rolling_horizon_total(m: AnyMdp, n: Natural):
    """For rewards in [0, 1] and n ≥ 4 |S|, the unique rolling-horizon policy has 1/50 of the optimal n-step total."""
    pi = m.policy()

    def compute_backup(value, s, a):
        return m.R(s, a) + m.next(s, a).avg(value)

    def update_optimum(previous, k, s):
        return maximum(m.actions_of(s), lambda a: compute_backup(previous, s, a))

    optimum = sequence("U", up_to(n), m.states, start=0, step=update_optimum)
    policy_total = sequence(
        "W", up_to(n), m.states, start=0, step=lambda previous, k, s: compute_backup(previous, s, pi(s))
    )
    return given(
        m.rewards_within(0, 1),
        n >= 4 * count(m.states),
        forall(
            m.pairs, lambda s, a: (a == pi(s)) | (compute_backup(lambda t: optimum(n - 1, t), s, a) < optimum(n, s))
        ),
    ).then(forall(m.states, lambda s: 50 * policy_total(n, s) >= optimum(n, s)))


@claim("momentum-value-iteration.false")
def claim_momentum_value_iteration(m: AnyMdp, beta: NonNegative, n: Natural):
    """Value iteration from 0 with momentum β ≤ 1/10 never has more than 3 times its initial maximum error."""

    def update_iterate(previous, k, lag, s):
        momentum = beta * (previous(0, s) - previous(1, s))
        return ite(lag == 0, apply_bellman(m, lambda t: previous(0, t))(s) + momentum, previous(0, s))

    iterate = sequence("U", up_to(n), up_to(1), m.states, start=0, step=update_iterate)
    return given(beta <= Fraction(1, 10)).then(
        norm(m.states, lambda s: iterate(n, 0, s) - m.V(s)) <= 3 * norm(m.states, m.V)
    )


@claim("single-source-perturbation.false")
def claim_single_source_perturbation(m: AnyMdp, delta: NonNegative):
    """For L1 radius δ ≤ 1/10, moving mass from one successor attains 0.3 of the worst-case decrease of the next V*."""

    def has_single_source(s, a):
        nominal = m.next(s, a)
        ball = distributions(m.states).where(lambda p: p.distance(nominal) <= delta)
        decrease = nominal.avg(m.V) - minimum(ball, lambda p: p.avg(m.V))
        return exists(
            m.states,
            m.states,
            lambda t, u: minimum(nominal(t), delta / 2) * (m.V(t) - m.V(u)) >= Fraction(3, 10) * decrease,
        )

    return given(delta <= Fraction(1, 10)).then(forall(m.pairs, has_single_source))


@claim("action-gap-lossless-abstraction.false")
def claim_action_gap_lossless_abstraction(m: Setting, eps: NonNegative):
    """With uniform weights, a Q*-ε abstraction is lossless if each positive action gap is at least 25ε."""
    return given(
        m.phi.q_star_within(eps),
        forall(m.phi.pairs, lambda s, t: m.weights(m.phi(s))(s) == m.weights(m.phi(t))(t)),
        forall(m.pairs, lambda s, a: m.is_best(s, a) | (m.V(s) - m.Q(s, a) >= 25 * eps)),
    ).then(forall(m.states, lambda s: m.loss(s) == 0))


@claim("polynomial-stationary-probability.false")
def claim_polynomial_stationary_probability(m: AnyMdp):
    """In an irreducible chain whose positive probabilities are ≥ 1/4, each stationary probability is ≥ 1 / |S|⁴."""
    pi, mu = m.policy(), distribution("μ", m.states)
    return given(
        forall(m.states, m.states, lambda s, t: (m.P(s, pi(s), t) == 0) | (m.P(s, pi(s), t) >= Fraction(1, 4))),
        predicate("π is irreducible", forall(m.states, m.states, lambda s, t: m.occupancy(pi, s)(t) > 0)),
        is_stationary(m, pi, mu),
    ).then(forall(m.states, lambda s: mu(s) * count(m.states) ** 4 >= 1))


@claim("conductance-hitting-monotonicity.false")
def claim_conductance_hitting_monotonicity(m: AnyMdp):
    """Increasing off-diagonal probabilities of a symmetric chain multiplies discounted hitting times by at most 3."""
    second, pi, goal = m.variant("2", transitions=True), m.policy(), table("goal", values=m.states)()

    def require_symmetry(model):
        return forall(m.states, m.states, lambda s, t: model.P(s, pi(s), t) == model.P(t, pi(t), s))

    def define_hitting_time(name, model):
        return quantity(
            name, m.states, lambda time, s: ite(s == goal, 0, 1 + m.discount * model.next(s, pi(s)).avg(time))
        )

    before, after = define_hitting_time("H", m), define_hitting_time("K", second)
    return given(
        require_symmetry(m),
        require_symmetry(second),
        forall(m.states, m.states, lambda s, t: (s == t) | (second.P(s, pi(s), t) >= m.P(s, pi(s), t))),
    ).then(forall(m.states, lambda s: after(s) <= 3 * before(s)))


@claim("minimum-of-admissible-heuristics.false")
def claim_minimum_of_admissible_heuristics(m: AnyMdp):
    """For rewards in [0, 1], if π* is strictly greedy for f, h ≥ V*, greedy for min(f, h) loses ≤ 0.9 / (1 − γ)."""
    best, pi, f, h = m.optimal_policy(), m.policy("greedy"), table("f", m.states), table("h", m.states)

    def require_strictly_greedy(value):
        return forall(m.pairs, lambda s, a: (a == best(s)) | (m.backup(s, a, value) < m.backup(s, best(s), value)))

    def get_minimum(s):
        return minimum(f(s), h(s))

    return given(
        m.rewards_within(0, 1),
        forall(m.states, lambda s: get_minimum(s) >= m.V(s)),
        require_strictly_greedy(f),
        require_strictly_greedy(h),
        require_greedy(m, pi, get_minimum),
    ).then(bound_loss(m, pi, Fraction(9, 10) / (1 - m.discount)))


@claim("discounted-planner-total-cost.false")
def claim_discounted_planner_total_cost(m: Undiscounted):
    """At γ = 1 with step costs ≥ 1 and V* ≥ −9, a policy optimal at discount 9/10 costs at most 8 times the optimum."""
    pi, goal = m.variant("short", discount=Fraction(9, 10)).optimal_policy(), table("goal", values=m.states)()
    return given(
        m.discount == 1,
        require_absorbing_goal(m, goal),
        forall(m.pairs, lambda s, a: (s == goal) | (m.R(s, a) <= -1)),
        forall(m.states, lambda s: m.V(s) >= -9),
    ).then(forall(m.states, lambda s: m.V_pi(pi, s) >= 8 * m.V(s)))


@claim("geometric-policy-mixture.false")
def claim_geometric_policy_mixture(m: AnyMdp, eps: Positive):
    """With two actions, the normalized geometric mean of two positive policies that lose at most ε loses ≤ 50ε."""
    sigma, rho = m.stochastic_policy(), m.stochastic_policy("ρ")
    weight = define("weight", m.pairs, lambda s, a: sqrt(sigma(s)(a) * rho(s)(a)))

    def build_equation(value, s):
        normalizer = total(m.actions_of(s), lambda a: weight(s, a))
        return Distribution(m.actions_of(s), lambda a: weight(s, a) / normalizer).avg(lambda a: m.backup(s, a, value))

    mixture_value = quantity("U", m.states, build_equation)
    return given(
        count(m.actions) == 2,
        forall(m.pairs, lambda s, a: (sigma(s)(a) > 0) & (rho(s)(a) > 0)),
        bound_loss(m, sigma, eps),
        bound_loss(m, rho, eps),
    ).then(forall(m.states, lambda s: m.V(s) - mixture_value(s) <= 50 * eps))


def build_star_chain(probabilities):
    """Build a symmetric chain that moves between state 0 and state i ≥ 1 with probability `probabilities[i - 1]`."""
    edges = dict(enumerate(probabilities, start=1))
    leaves = [[(0, {0: p, s: 1 - p} if p else s)] for s, p in edges.items()]
    center = {0: 1 - sum(probabilities)} | {s: p for s, p in edges.items() if p}
    return build_mdp("9999/10000", [[(0, center)], *leaves])


UNIFORM_ROW = ["1/2", "1/2"]
SKEWED_ROW = ["999999/1000000", "1/1000000"]

WITNESSES = {
    "turnpike-horizon.false": Example(
        [build_mdp("1/2", [[(0, 1), (1 - Fraction(1, 2**20), 2)], [(1, 1)], [(0, 2)]])], {"n": 15}
    ),
    "option-interruption-initiation.false": Example(
        [build_mdp("99/100", [[(1, 1)] * 2, [(1, 1), (0, 1)]])],
        {"π_O": [[[1, 0]] * 2, [[0, 1]] * 2], "I_O": [[True, False], [False, True]], "β_O": [[0, 0]] * 2},
    ),
    "on-policy-gradient-domination.false": Example(
        [build_mdp("9/10", [[(int(s == 5), min(s + 1, 6))] + [(0, 6)] * 3 for s in range(7)])],
        {"σ": [["1/4"] * 4] * 7},
    ),
    # At weight k, the rewards of states 1 to 3 are the tangents 2jk − j² of k², for j from 0 to 4.
    "reward-interpolation-switches.false": Example(
        [build_mdp("9/10", [[(0, 1), (0, 2)], [(0, 1), (-4, 3)], [(-1, 2), (-9, 2)], [(-4, 3), (-16, 3)]])],
        {"slope": [[0, 0], [0, 4], [2, 6], [4, 8]]},
    ),
    "conserving-policy-without-short-cycles.false": Example(
        [build_mdp(1, [[(0, 1), (1, 3)], [(0, 2)], [(0, 0)], [(0, 3)]])], {"goal": 3}
    ),
    "reversed-chain-lumpability.false": Example(
        [
            build_mdp(
                "1/2",
                [[(0, {0: Fraction(n, 8), 1: Fraction(4 - n, 8), 2: "1/4", 3: "1/4"})] for n in (3, 3, 1, 1)],
                [0, 0, 1, 1],
            )
        ]
    ),
    "one-step-concentrability.false": Example(
        [build_mdp("99/100", [[(int(s == 4), min(s + 1, 4))] for s in range(5)])],
        {"μ": ["1/2", "1/4", "1/8", "1/16", "1/16"], "f": [0] * 5},
    ),
    "soft-bias-on-optimal-trajectory.false": Example(
        [build_mdp("99/100", [[(0, 0), (-10, 1)], [(0, 1)] * 2])], {"tau": 1}
    ),
    "tasks-pairwise-abstraction-confidence.false": Example(
        [build_mdp("1/2", [[(int(s == 2 * task), s)] for s in range(6)]) for task in range(3)],
        {"delta": "1/3", "D": ["1/3"] * 3, "ψ": [0, 0, 1, 1, 2, 2]},
    ),
    "tasks-second-order-bias.false": Example(
        [build_mdp("999/1000", [[(1, successors)], [(0, 1)]]) for successors in (0, {0: "999/1000", 1: "1/1000"})],
        {"eps": "1/500", "D": UNIFORM_ROW},
    ),
    "homomorphism-exact-on-optimal-actions.false": Example(
        [
            build_mdp("999/1000", [[(0, 0), ("-1/1000", first)], [(1, 0)] * 2, [(0, 2), (-5, second)]])
            for first, second in ((0, 2), ({0: "9/10", 1: "1/10"}, {0: "1/10", 2: "9/10"}))
        ],
        {"eps": "1/5", "f_h": [0, 1, 2], "g_h": [[0, 1]] * 3},
    ),
    "rolling-horizon-total.false": Example([build_mdp("1/2", [[("1/1000", 0), (1, 1)], [(0, 1)]])], {"n": 8}),
    "momentum-value-iteration.false": Example(
        [build_mdp("99/100", [[(reward, (s + 1) % 4)] for s, reward in enumerate((1, 0, -1, 0))])],
        {"beta": "1/10", "n": 30},
    ),
    "single-source-perturbation.false": Example(
        [build_mdp("1/2", [[(int(s < 4), dict.fromkeys(range(4), "1/80") | {4: "19/20"})] for s in range(5)])],
        {"delta": "1/10"},
    ),
    "action-gap-lossless-abstraction.false": Example(
        [build_mdp("99/100", [[(0, 0), (-30, 1)], [(0, 1)], [(1, 1)]], [0, 1, 1], [1, "1/2", "1/2"])], {"eps": 1}
    ),
    "polynomial-stationary-probability.false": Example(
        [build_mdp("1/2", [[(0, {0: "3/4", s + 1: "1/4"} if s < 5 else 0)] for s in range(6)])],
        {"μ": [Fraction(4 ** (5 - s), 1365) for s in range(6)]},
    ),
    "conductance-hitting-monotonicity.false": Example(
        [build_star_chain([Fraction(1, 100), p, p, p]) for p in (0, Fraction(1, 4))], {"goal": 1}
    ),
    "minimum-of-admissible-heuristics.false": Example(
        [build_mdp("99/100", [[(0, {1: "1/2", 2: "1/2"}), (0, 3)], [(1, 1)], [(1, 2)], [(0, 3)]])],
        {"f": [400, 400, 100, 200], "h": [400, 100, 400, 200]},
    ),
    "discounted-planner-total-cost.false": Example(
        [build_mdp(1, [[(-1, {0: "79/80", 1: "1/80"}), (-9, 1)], [(0, 1)]])], {"goal": 1}
    ),
    "geometric-policy-mixture.false": Example(
        [build_mdp("999/1000", [[(-1, 1), (0, 2)], [(-1, 0), (0, 2)], [(0, 2)] * 2])],
        {"eps": 3, "σ": [SKEWED_ROW, UNIFORM_ROW, UNIFORM_ROW], "ρ": [UNIFORM_ROW, SKEWED_ROW, UNIFORM_ROW]},
    ),
}
