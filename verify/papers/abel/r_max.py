"""Definitions for Theorem 3.5 and its corollary: R-Max with round-robin ties, with or without an abstraction."""

from collections.abc import Callable
from typing import Any

from verify.core.evaluation.values import UndefinedTermError, build_table
from verify.core.numbers.rationals import ZERO
from verify.core.syntax.declare import SymbolFunction
from verify.core.syntax.syntax import Ranges
from verify.core.terms.terms import TRUE, Symbol
from verify.families.chain import MAX_KNOWN_AFTER
from verify.language import Expr, Setting, Statement, computed, exists, forall, predicate, table
from verify.logic.instances.conversion import to_mdp
from verify.logic.instances.instance import Instance
lazy from verify.learning.r_max import RMax, compute_lasso, compute_trajectory_distribution
lazy from verify.learning.view import LearnerView

ROUND_ROBIN_READING = (
    "R-Max knows a pair after a set number of tries, and takes tied actions in turn, beginning with the first."
)
MAX_STEPS = 4
Algorithm = Callable[[RMax, int, Instance], Any]  # of the agent, its start and the instance


class RMaxQuantities:
    """R-Max in a deterministic MDP. Each quantity comes from running it exactly."""

    def __init__(self, m: Setting, RMAX: Expr, known_after: Expr) -> None:
        self.m, self._arguments = m, (RMAX, known_after, table("start", values=m.states)())
        certain = forall(m.pairs, m.states, lambda s, a, t: (m.P(s, a, t) == 0) | (m.P(s, a, t) == 1))
        self.premises = (
            m.offers_everything,
            predicate("every move is certain", certain),
            m.rewards_within(0, RMAX),
            (known_after >= 1) & (known_after <= MAX_KNOWN_AFTER),
        )

    def define_limit_cycle(self, *, plain: bool) -> tuple[Callable[[Expr], Expr], SymbolFunction]:
        """Whether a state is on the cycle that R-Max repeats for ever, and the least that it earns from there."""
        m, mark, seeing = self.m, "" if plain else "_φ", () if plain else self.m.phi.symbols

        def mark_cycle_states(agent: RMax, start: int, _: Instance) -> Any:
            return _build_indicator_table(agent, compute_lasso(agent, start).cycle)

        def compute_min_returns(agent: RMax, start: int, _: Instance) -> Any:
            run = compute_lasso(agent, start)
            visits = list(zip(run.cycle, run.returns, strict=True))
            states = range(len(agent.view.block))
            return [min((earned for (at, _), earned in visits if at == s), default=ZERO) for s in states]

        who = "plain R-Max" if plain else "R-Max through φ"
        repeats = self._define_computed_quantity(
            f"repeats{mark}", f"{who} does this for ever", (m.pairs,), mark_cycle_states, seeing, truth=True
        )
        meaning = f"the least return of {who} from a state of its cycle, and 0 elsewhere"
        earns = self._define_computed_quantity(f"earns{mark}", meaning, (m.states,), compute_min_returns, seeing)
        return lambda s: exists(m.actions_of(s), lambda a: repeats(s, a)), earns

    def define_taken_actions(self) -> SymbolFunction:
        def mark_taken_actions(agent: RMax, start: int, _: Instance) -> Any:
            run = compute_lasso(agent, start)
            return _build_indicator_table(agent, run.prefix + run.cycle)

        meaning = "R-Max through φ does this at some time"
        return self._define_computed_quantity(
            "takes", meaning, (self.m.pairs,), mark_taken_actions, self.m.phi.symbols, truth=True
        )

    def define_block_distribution(self, steps: Expr, *, inside: bool) -> SymbolFunction:
        """Return the probability of being in a state's block after the given number of steps."""

        def compute_probabilities(agent: RMax, start: int, instance: Instance) -> Any:
            if not 1 <= (horizon := instance.evaluate_term(steps.term)) <= MAX_STEPS:
                raise UndefinedTermError(f"trajectories are followed for 1 to {MAX_STEPS} steps")
            law = compute_trajectory_distribution(agent, start, int(horizon), inside=inside)
            return [sum((p for seen, p in law.items() if seen[-1].block == b), ZERO) for b in agent.view.block]

        name, where = ("inside", "the abstract MDP") if inside else ("through", "the ground MDP")
        seeing = (*self.m.phi.symbols, *self.m.weights.symbols, *steps.term.symbols)
        return self._define_computed_quantity(
            name,
            f"the chance of ending in this state's block, in {where}",
            (self.m.states,),
            compute_probabilities,
            seeing,
        )

    def _define_computed_quantity(
        self, name: str, meaning: str, ranges: Ranges, by: Algorithm, seeing: tuple[Symbol, ...], truth: bool = False
    ) -> SymbolFunction:
        parts = Statement((), TRUE, declared=(*self.m.symbols, *seeing))

        def run_agent(instance: Instance) -> Any:
            rmax, known_after, start = (instance.evaluate_term(argument.term) for argument in self._arguments)
            if not all(instance.evaluate_term(premise.term) for premise in self.premises):
                raise UndefinedTermError("R-Max is run only on instances that meet its premises")
            return by(RMax(LearnerView(to_mdp(parts, instance)), rmax, int(known_after)), start, instance)

        uses = [*parts.declared, *(symbol for argument in self._arguments for symbol in argument.term.symbols)]
        return computed(name, *ranges, by=run_agent, uses=uses, meaning=meaning, truth=truth)


def _build_indicator_table(agent: RMax, pairs: list[tuple[int, int]]) -> Any:
    mdp = agent.view.mdp
    return build_table([len(mdp.states), len(mdp.actions)], lambda *pair: pair in pairs)
