"""The signed margin of a formula: positive where it has the requested truth value, and graded elsewhere."""

from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import permutations

import numpy as np

from verify.core.terms.constructors import ZERO_TERM, make_op
from verify.core.terms.terms import REAL, Binder, BinderKind, Const, Op, Operator, Role, Term
from verify.logic.dependencies import unfold_definition
from verify.sample.batch.evaluator import Batch
from verify.sample.batch.operations import OPERATION_COST, TOLERANCE, Scope, reduce_first_axis
from verify.sample.batch.solvers import Array

MIN_GAP = 1e-6  # a smaller difference does not count as a strict inequality
_TIE_MARGIN = -1.0  # constant and minimal: selection is neutral among ties, and they mask no other margin
_MEAN_WEIGHT = 0.05  # of the unmet parts of a conjunction other than the worst


@dataclass(frozen=True)
class MarginEvaluator:
    """Margins lie in [-1, 1]. That of `left > right` is `(left - right) / (|left| + |right|)`, less a tolerance."""

    batch: Batch
    min_gap: float = MIN_GAP
    ignores_ties: Array | None = None  # per instance: whether an attained bound gets `_TIE_MARGIN` instead of about 0
    is_absolute: bool = False  # normalize by 1 + |gap| instead of the magnitudes of the sides

    def compute_margin(self, formula: Term, target: bool, scope: Scope) -> Array:
        match formula:
            case Op(name=Operator.NOT, args=(inner,)):
                return self.compute_margin(inner, not target, scope)
            case Op(name=Operator.AND | Operator.OR | Operator.IMPLIES as name, args=args):
                margins = [
                    self.compute_margin(arg, target != (name is Operator.IMPLIES and i == 0), scope)
                    for i, arg in enumerate(args)
                ]
                if (name is Operator.AND) != target:
                    return reduce(np.fmax, margins)
                deficit = reduce(np.add, [np.minimum(margin, 0) for margin in margins]) / len(margins)
                return _combine_conjuncts(reduce(np.minimum, margins), deficit)
            case Binder(kind=BinderKind.FEASIBLE):
                return self._compute_feasibility_margin(formula, target, scope)
            case Binder():
                return self._compute_quantifier_margin(formula, target, scope)
            case (
                Op(name=Operator.LE | Operator.LT as name, args=(left, Op(name=Operator.ADD, args=(right, slack))))
                | Op(name=Operator.LE | Operator.LT as name, args=(Op(name=Operator.SUB, args=(left, slack)), right))
            ) if left.free_variables and right.free_variables and not slack.free_variables:
                return self.compute_margin(make_op(name, make_op(Operator.SUB, left, right), slack), target, scope)
            case Op(name=Operator.LE | Operator.LT) if isolated := _isolate_relative_error(formula):
                return self.compute_margin(isolated, target, scope)
            case Op(name=Operator.LE | Operator.LT | Operator.EQ as name, args=(left, right)) if left.sort is REAL:
                return self._compute_comparison_margin(name, left, right, target, scope)
        if (definition := unfold_definition(formula)) is not None:
            return self.compute_margin(definition, target, scope)
        return np.where(self.batch.evaluate_term(formula, scope) == target, 1.0, -1.0)

    def _compute_quantifier_margin(self, formula: Binder, target: bool, scope: Scope) -> Array:
        scope, mask = self.batch.open_binder(formula, scope)
        margins = self.compute_margin(formula.opened_form[2], target, scope)
        self.batch.work.total += 3 * (OPERATION_COST + margins.size)
        if (formula.kind is BinderKind.FORALL) != target:
            return np.maximum(reduce_first_axis(BinderKind.MAX, margins, mask, scope), -1)
        deficit = reduce_first_axis(BinderKind.SUM, np.minimum(margins, 0), mask, scope) / scope.shape[0]
        return _combine_conjuncts(np.minimum(reduce_first_axis(BinderKind.MIN, margins, mask, scope), 1), deficit)

    def _compute_feasibility_margin(self, program: Binder, target: bool, scope: Scope) -> Array:
        excess, violation = self.batch.evaluate_program(program, scope)
        margins = (violation - (TOLERANCE if target else self.min_gap)) / (1 + violation)
        if target:
            return np.where(margins < 0, 1.0, -margins)
        return np.where(margins > 0, margins, self._discard_ties(np.minimum(excess, 0) + margins, excess))

    def _discard_ties(self, margins: Array, gap: Array) -> Array:
        if self.ignores_ties is None:
            return margins
        return np.where(self.ignores_ties & (np.abs(gap) <= TOLERANCE), np.minimum(margins, _TIE_MARGIN), margins)

    def _evaluate_side(self, side: Term, scope: Scope) -> Array:
        """Evaluate `side` once for all kinds of margin."""
        if not side.free_variables:
            return self.batch.evaluate_term(side, scope)
        return self.batch.evaluate_cached(side, scope, (len(scope.shape), *scope.values))

    def _compute_comparison_margin(self, name: Operator, left: Term, right: Term, target: bool, scope: Scope) -> Array:
        left_value, right_value = (self._evaluate_side(side, scope) for side in (left, right))
        excess = left_value - right_value
        if name is Operator.EQ:
            excess = np.abs(excess)
        gap = -excess if target else excess
        self.batch.work.total += 8 * (OPERATION_COST + gap.size)
        if self.is_absolute:
            scale = 1 + np.abs(gap)
        elif ZERO_TERM in (left, right):  # the magnitudes of the sides would leave only the sign
            magnitude = _build_magnitude(right if left is ZERO_TERM else left)
            scale = self.batch.evaluate_term(magnitude, scope) + self.min_gap
        else:
            scale = np.abs(left_value) + np.abs(right_value) + self.min_gap
        if (name is Operator.LT) != target:  # a tie suffices
            margins = np.asarray((gap + TOLERANCE) / scale)
            return np.where(margins > 0, 1.0, margins) if name is Operator.EQ else margins
        margins = np.asarray((gap - self.min_gap) / scale)
        if name is Operator.EQ:
            return np.where(margins <= 0, _TIE_MARGIN, margins)
        return self._discard_ties(margins, gap)


@lru_cache(maxsize=1024)
def _build_magnitude(term: Term) -> Term:
    """Return `term` with the absolute value of each summand, so that nothing cancels."""
    match term:
        case Op(name=Operator.ADD | Operator.SUB, args=args):
            return Op(Operator.ADD, tuple(map(_build_magnitude, args)), REAL)
        case Op(name=Operator.MUL, args=args):
            return Op(Operator.MUL, tuple(map(_build_magnitude, args)), REAL)
        case Op(name=Operator.NEG, args=(inner,)):
            return _build_magnitude(inner)
        case Binder(kind=BinderKind.SUM | BinderKind.AVG as kind):
            weight = term.raw_guard if kind is BinderKind.SUM else _build_magnitude(term.raw_guard)
            return term.replace_children((weight, _build_magnitude(term.raw_body)))
    return Op(Operator.ABS, (term,), REAL)


@lru_cache(maxsize=1024)
def _isolate_relative_error(comparison: Op) -> Term | None:
    """Rewrite `x <= (1 + e) * y` as `x - y <= e * y`, whose margin does not vanish with `e`; likewise `(1 - e) * x`."""
    left, right = comparison.args
    for side, sign in ((right, Operator.ADD), (left, Operator.SUB)):
        for factor, base in permutations(side.args) if isinstance(side, Op) and side.name is Operator.MUL else ():
            match factor:
                case Op(name=name, args=(Const(value=1), error)) if name is sign and _is_tolerance(error):
                    difference = make_op(Operator.SUB, *((left, base) if side is right else (base, right)))
                    return make_op(comparison.name, difference, make_op(Operator.MUL, error, base))
    return None


def _is_tolerance(term: Term) -> bool:
    return not term.free_variables and any(symbol.role is Role.TABLE for symbol in term.symbols)


def _combine_conjuncts(minimum: Array, mean_deficit: Array) -> Array:
    return np.asarray((1 - _MEAN_WEIGHT) * minimum + _MEAN_WEIGHT * mean_deficit)
