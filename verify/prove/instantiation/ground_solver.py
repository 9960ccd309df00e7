"""The search's own solver. Nothing that it says is trusted: it only suggests which facts to hand the kernel.

Parameters such as the discount are given sample values wherever they multiply an unknown, and other products are
uninterpreted. So queries are linear, where z3 keeps to its resource limit.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

lazy import z3

from verify.core.numbers.enclosure import RealInterval
from verify.core.numbers.limits import MAX_SOLVER_BITS, count_bits
from verify.core.numbers.rationals import Rational, mpq
from verify.core.proof.kernel import Fact
from verify.core.proof.smtlib import SmtlibTranslation, is_nonlinear
from verify.core.terms.constructors import make_number
from verify.core.terms.statement import collect_transitive_dependencies
from verify.core.terms.terms import BOOL, REAL, Call, Op, Operator, Role, Symbol, Term
from verify.logic.instances.instance import Instance
from verify.prove.context import ProofContext
from verify.prove.linear_forms import is_scalar
lazy from verify.core.proof.z3_query import run_query

QUERY_LIMIT = 5_000_000  # in z3's resource units
MAX_SAMPLES = 500
SMALL_CORE_SIZE = 8
RLIMIT_PER_BUDGET_UNIT = 1_500

ParameterSample = Mapping[Symbol, Rational]


def sample_parameters(hypotheses: Sequence[Term], goal: Term) -> Iterator[ParameterSample]:
    """Sample parameter values that satisfy `hypotheses`: generic values first, then 0 where allowed."""
    scalar = [formula for formula in hypotheses if is_scalar(formula)]
    symbols = collect_transitive_dependencies(symbol for formula in (goal, *hypotheses) for symbol in formula.symbols)
    parameters = [symbol for symbol in symbols if symbol.sort is REAL and is_scalar(Call(symbol, (), REAL))]
    for first in ([], [mpq(0)]):
        options = {}
        for i, symbol in enumerate(parameters):
            alone = [formula for formula in scalar if formula.symbols == {symbol}]
            values = [*first, mpq(5, 7 + i), mpq(3 + i), mpq(1, 11 + i), mpq(101 + i), mpq(-5, 7 + i), mpq(1), mpq(0)]
            if allowed := [value for value in values if _is_satisfying_sample({symbol: value}, alone)]:
                options[symbol] = allowed
        joint = [formula for formula in scalar if len(formula.symbols) > 1 and formula.symbols <= options.keys()]
        tried = [dict(zip(options, values, strict=True)) for values in islice(product(*options.values()), MAX_SAMPLES)]
        yield next((sample for sample in tried if _is_satisfying_sample(sample, joint)), tried[0])


def _is_satisfying_sample(sample: ParameterSample, formulas: Sequence[Term]) -> bool:
    return all(_evaluate_term(formula, sample) for formula in formulas)


def _evaluate_term(term: Term, sample: ParameterSample) -> Any:
    try:
        return Instance(sample).evaluate_term(term)
    except ArithmeticError:
        return None


class _SampledTranslation(SmtlibTranslation):
    def __init__(self, sample: ParameterSample) -> None:
        super().__init__(linear=True)
        self._sample = sample
        self._numbers: dict[Term, Term | None] = {}
        self.fixed_parameters: dict[Symbol, Rational] = {}  # the parameters that have been given their values
        self.has_products = False  # that are left uninterpreted

    def _translate_operation(self, term: Op) -> str:
        if not is_nonlinear(term):
            return super()._translate_operation(term)
        parts = {Operator.MUL: term.args, Operator.DIV: term.args[1:], Operator.POW: (term,)}[term.name]
        chosen = min(filter(self._evaluate_scalar, parts), key=self._count_unfixed_parameters, default=None)
        if chosen is None or (value := self._evaluate_scalar(chosen)) is None:
            self.has_products = True
            return super()._translate_operation(term)
        self.fixed_parameters |= {
            symbol: self._sample[symbol]
            for symbol in collect_transitive_dependencies(chosen.symbols)
            if symbol in self._sample
        }
        if chosen is term:
            return self.translate_term(value)
        left, right = term.args
        return super()._translate_operation(Op(term.name, (left, value) if right is chosen else (value, right), REAL))

    def _evaluate_scalar(self, term: Term) -> Term | None:
        if term not in self._numbers:
            value = (
                _evaluate_term(term, self._sample) if is_scalar(term) and term.symbols <= self._sample.keys() else None
            )
            self._numbers[term] = (
                make_number(value)
                if value is not None and not isinstance(value, RealInterval) and count_bits(value) <= MAX_SOLVER_BITS
                else None
            )
        return self._numbers[term]

    def _count_unfixed_parameters(self, term: Term) -> int:
        return sum(symbol.role is not Role.DISCOUNT and symbol not in self.fixed_parameters for symbol in term.symbols)


class GroundSolver:
    """A growing list of facts, and a model of them."""

    def __init__(self, session: ProofContext, sample: ParameterSample) -> None:

        self._z3, self._proof_context, self._context = z3, session, session.kernel.context
        self._translation, self._parser = _SampledTranslation(sample), z3.ParserContext(self._context)
        self._solver = _create_solver(session)
        self._facts: list[Fact] = []
        self._declared = self._asserted = 0
        self._watched: dict[Term, Any] = {}
        self._values: dict[Term, int] = {}
        self._model: Any = None
        self._probes: list[Any] = []  # these keep the watched expressions alive
        self._true_id = z3.BoolVal(True, self._context).get_id()

    @property
    def has_products(self) -> bool:
        return self._translation.has_products

    def is_consistent(self, facts: list[Fact], watched: Sequence[Term]) -> bool | None:
        """None if z3 cannot tell. The model then found knows the values of the watched terms."""
        self._facts = facts
        texts = [self._translation.translate_term(fact.formula) for fact in facts[self._asserted :]]
        self._asserted = len(facts)
        new = [term for term in watched if term not in self._watched]
        probes = [f"(= {text} {text})" for text in map(self._translation.translate_term, new)]
        everything, probed = self._parse_assertions(
            [f"(and true {' '.join([*texts, *self._build_parameter_equalities()])})", f"(or false {' '.join(probes)})"]
        )
        self._solver.add(everything)
        self._probes.append(probed)
        core = self._z3.z3core
        for index, term in enumerate(new, start=1):
            equation = core.Z3_get_app_arg(self._context.ref(), probed.ast, index)
            self._watched[term] = core.Z3_get_app_arg(self._context.ref(), equation, 0)
        status = _run_solver(self._proof_context, self._solver)
        self._model, self._values = self._solver.model() if status == self._z3.sat else None, {}
        return None if status == self._z3.unknown else self._model is not None

    def get_value_id(self, term: Term) -> int | None:
        """A number that equal terms share; None for a term that is newer than the model."""
        if term not in self._values and term in self._watched:
            core, context = self._z3.z3core, self._context.ref()
            result = (self._z3.Ast * 1)()
            core.Z3_model_eval(context, self._model.model, self._watched[term], True, result)
            self._values[term] = core.Z3_get_ast_id(context, result[0])
        return self._values.get(term)

    def get_truth_value(self, formula: Term) -> bool | None:
        assert formula.sort is BOOL
        value = self.get_value_id(formula)
        return None if value is None else bool(value == self._true_id)

    def extract_unsat_core(self) -> list[Fact]:
        """Return a small unsatisfiable subset of the asserted facts."""
        texts = [self._translation.translate_term(fact.formula) for fact in self._facts]
        indices = find_unsat_core(
            self._proof_context, self._translation.declarations, texts, self._build_parameter_equalities()
        )
        return self._facts if indices is None else [self._facts[index] for index in indices]

    def _build_parameter_equalities(self) -> list[str]:
        text = self._translation.translate_term
        equalities = self._translation.fixed_parameters.items()
        return [f"(= {text(Call(symbol, (), REAL))} {text(make_number(value))})" for symbol, value in equalities]

    def _parse_assertions(self, texts: Sequence[str]) -> Any:
        declarations = self._translation.declarations[self._declared :]
        self._declared += len(declarations)
        return list(self._parser.from_string("".join([*declarations, *(f"(assert {text})" for text in texts)])))


def find_unsat_core(
    session: ProofContext, declarations: Sequence[str], texts: Sequence[str], given: Sequence[str]
) -> list[int] | None:
    """Return the indices of a small unsat core of the formulas, if z3 finds them unsatisfiable."""

    labels = [f"p{index}" for index in range(len(texts))]
    labelled = [f"(=> {label} {text})" for label, text in zip(labels, texts, strict=True)]
    script = [*declarations, *(f"(declare-const {label} Bool)" for label in labels)]
    script += [f"(assert (and true {' '.join(formulas)}))" for formulas in ([*labelled, *given], labels)]
    everything, switches = z3.parse_smt2_string("".join(script), ctx=session.kernel.context)
    solver = _create_solver(session)
    solver.add(everything)
    context = switches.ctx  # `children` would also query the kind and sort of each label
    assumptions = [
        z3.BoolRef(z3.Z3_get_app_arg(context.ref(), switches.ast, i + 1), context) for i in range(len(texts))
    ]
    if _run_solver(session, solver, *assumptions) != z3.unsat:
        return None
    core = list(solver.unsat_core())
    if len(core) > SMALL_CORE_SIZE and _run_solver(session, solver, *reversed(core)) == z3.unsat:
        core = list(solver.unsat_core())
    return sorted(int(label.decl().name()[1:]) for label in core)


def _create_solver(session: ProofContext) -> Any:

    solver = z3.SimpleSolver(ctx=session.kernel.context)
    solver.set(relevancy=0)
    return solver


def _run_solver(session: ProofContext, solver: Any, *assumptions: Any) -> Any:
    """One query may overrun what remains of the budget, but not by more than the whole budget."""
    limit = min(QUERY_LIMIT, session.initial_budget * RLIMIT_PER_BUDGET_UNIT or QUERY_LIMIT)
    status, resources_used = run_query(solver, limit, *assumptions)
    session.remaining_budget -= 2 + resources_used // RLIMIT_PER_BUDGET_UNIT
    return status
