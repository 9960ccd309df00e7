"""Figures 1(a) and 1(c): under a*, a changing behaviour policy makes a suboptimal action's value chatter."""

from verify.language import Expr, Setting, Statement, claim, exists, given
from verify.papers.li.behaviour import EPISODE_READING, BehaviourPolicy, RestartingProcess
from verify.run.figure_data import Plot, Series
lazy from verify.families.figure_1a import Figure1a


def declare_behaviour_pair(m: Setting) -> tuple[BehaviourPolicy, BehaviourPolicy, tuple[Expr, ...]]:
    """Two policies of a learner that sees an a* abstraction, and the premises that say so."""
    run = RestartingProcess(m)
    one, other = BehaviourPolicy(run), BehaviourPolicy(run, "′")
    exploring = one.is_block_constant, other.is_block_constant, one.has_full_support, other.has_full_support
    return one, other, (m.offers_everything, m.phi.is_a_star, *exploring, run.irreducibility_condition)


@claim(
    "li.figure-1a",
    expect="witnessed",
    source="Li et al. 2006, Theorem 4, part 2, and Figure 1(a, c)",
    reading="The figure is reconstructed from the prose. Two policies have different limits, so a learner that keeps "
    f"to each for long enough goes back and forth between them. {EPISODE_READING}",
    examples=lambda: [Figure1a().build_example()],
)
def claim_q_learning_chatters(m: Setting) -> Statement:
    """Under a*, the value that Q-learning gives a suboptimal action can depend on the behaviour policy."""
    one, other, premises = declare_behaviour_pair(m)

    def has_different_limit_q(s: Expr, a: Expr) -> Expr:
        return ~m.is_best(s, a) & (one.limit_mdp.Q(m.phi(s), a) != other.limit_mdp.Q(m.phi(s), a))

    return given(*premises).sometimes(exists(m.pairs, has_different_limit_q))


def build_figure_1c(figure: Figure1a | None = None, period: int = 2_000, step_size: float = 0.1, seed: int = 0) -> Plot:
    """A seeded run, with the exact fixed point of the policy in force."""
    run = (figure or Figure1a()).run([period] * 6, lambda _: step_size, seed)
    edges = [float(edge) for end in run.switches for edge in (end - period, end)]
    series = [
        Series(f"Q(merged, {action})", list(map(float, run.steps)), values) for action, values in run.values.items()
    ]
    limits = [float(run.limits["a2"][i // 2 % 2]) for i in range(len(edges))]
    return Plot(
        name="figure-1c",
        title="Q-learning chatters under a*",
        caption=f"The behaviour policy changes every {period:,} steps, and the step size is {step_size:g}. The exact "
        f"fixed points of a2 under the two policies are {' and '.join(map(str, run.limits['a2']))}.",
        x_label="step",
        y_label="value in the merged state",
        series=[*series, Series("exact fixed point of a2", edges, limits, "dashed")],
        claims=[claim_q_learning_chatters.id],
    )
