"""Theorem 4, part 3: under π*, Q-learning can converge to a suboptimal policy."""

from verify.families.behaviours import build_behaviour_example
from verify.families.figure_1b import build_figure_1b
from verify.language import Example, Expr, Setting, Statement, claim, exists, forall, given
from verify.papers.li.behaviour import EPISODE_READING, BehaviourPolicy, RestartingProcess
lazy from verify.learning.behaviour import build_epsilon_greedy_policy
lazy from verify.learning.view import LearnerView


def build_figure_1b_with_random_behaviour() -> list[Example]:
    [mdp] = build_figure_1b().models
    return [build_behaviour_example(mdp, build_epsilon_greedy_policy(LearnerView(mdp)))]


@claim(
    "li.4.3.suboptimal",
    expect="witnessed",
    source="Li et al. 2006, Theorem 4, part 3",
    reading=f"The behaviour policy is fixed, and sees only blocks. Every greedy policy errs. {EPISODE_READING}",
    examples=build_figure_1b_with_random_behaviour,
)
def claim_limit_suboptimal(m: Setting) -> Statement:
    """Under π*, Q-learning's limit can be suboptimal, though some abstract policy is optimal."""
    behaviour = BehaviourPolicy(run := RestartingProcess(m))

    def is_greedy_action_suboptimal(s: Expr) -> Expr:
        return forall(m.actions.where(lambda a: behaviour.limit_mdp.is_best(m.phi(s), a)), lambda a: m.Q(s, a) < m.V(s))

    exploring = behaviour.is_block_constant, behaviour.has_full_support, run.irreducibility_condition
    return given(m.offers_everything, m.phi.is_pi_star, *exploring).sometimes(
        exists(m.states, is_greedy_action_suboptimal),
        exists(behaviour.limit_mdp.policies, lambda pi: m.is_optimal(m.phi.lift(pi))),
    )
