"""Verification of a witness file by exact evaluation only, with no solver and no search."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import msgspec

from verify.api.load import load
from verify.core.evaluation.compiler import compile_table, compile_term
from verify.core.evaluation.cost import estimate_evaluation_steps
from verify.core.evaluation.encoding import (
    StoredStatement,
    decode_statement,
    decode_without_procedures,
    is_stored_statement,
)
from verify.core.evaluation.evaluate import (
    COST_LIMIT_MESSAGE,
    Outcome,
    TableIndex,
    evaluate_statement,
    get_witness_outcome,
)
from verify.core.evaluation.programs import Matrix, ProgramCertificate
from verify.core.evaluation.values import (
    MAX_ARITHMETIC_COST,
    OUT_OF_DOMAIN,
    UndefinedTermError,
    build_table,
    describe_arithmetic_error,
    get_entry,
    iter_entries,
)
from verify.core.markov.choices import Choices
from verify.core.numbers.rationals import Rational, to_rational
from verify.core.syntax.claims import Claim, Verdict
from verify.core.terms.contraction import count_index_parameters
from verify.core.terms.statement import Statement
from verify.core.terms.terms import BOOL, REAL, TRUE, FunctionSort, Sort, Symbol
from verify.display import HtmlReprMixin, TextStrMixin
from verify.errors import InputError, InternalError, ReplayError
from verify.formats.document import to_document
from verify.formats.json_text import parse_json
from verify.formats.named import build_name_index
from verify.formats.named import format_value as quoted
from verify.formats.readers.model_file import FORMAT_VERSION
from verify.logic.instances.approximation import list_irrational_operations
from verify.logic.instances.conversion import format_value, from_mdps, get_element_names, get_primary_mdp, to_mdp
from verify.logic.instances.explain import explain_formula
from verify.logic.instances.instance import Instance
from verify.logic.printing.render import to_text
from verify.run.witness import Document, compute_program_key, serialize_table

MAX_EVALUATION_COST = 10**9
MAX_ELEMENTS = 1_000


class _Evidence(msgspec.Struct, forbid_unknown_fields=True):
    elements: dict[str, list[str]]
    values: dict[str, Any]
    statement: StoredStatement
    certificates: dict[str, tuple[list[str], list[str]]] = {}


@dataclass(frozen=True)
class ReplayedWitness(HtmlReprMixin, TextStrMixin):
    claim_id: str
    statement: Statement
    instance: Instance
    known: bool  # the statement was compared with that of a known claim

    @property
    def verdict(self) -> Verdict:
        return Verdict.WITNESSED if self.statement.existential else Verdict.REFUTED


def replay(witness: bytes | Document, claims: Mapping[str, Claim]) -> ReplayedWitness:
    """Verify `witness`, against its statement in `claims` if present.

    Raise ReplayError if verification fails, and InputError if `witness` is malformed.
    """
    document = parse_json(witness) if isinstance(witness, bytes) else witness
    if not isinstance(document, dict) or not isinstance(document.get("claim"), str) or "evidence" not in document:
        raise InputError('this is not a witness: it needs the keys "claim" and "evidence"')
    if document.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"this release reads witnesses of format {FORMAT_VERSION}, not {quoted(document['format'])}")
    try:
        evidence = msgspec.convert(document["evidence"], _Evidence)
    except msgspec.ValidationError as error:
        raise InputError(f"evidence: {error}") from None
    claim = claims.get(document["claim"])
    if claim and not is_stored_statement(claim.statement, evidence.statement):
        raise ReplayError(f"its statement is not that of the claim {claim.id}")
    statement = claim.statement if claim else decode_statement(evidence.statement)
    try:
        instance = _read_instance(statement, document, evidence)
        _check_outcome(statement, instance)
        for symbol in reversed(statement.quantities):
            _check_quantity(symbol, instance)
    except RecursionError:
        raise InputError("the statement's definitions nest too deeply") from None
    return ReplayedWitness(document["claim"], statement, instance, known=claim is not None)


def read_instance(document: Document, statement: Statement) -> Instance:
    """Return the instance in a `document` created by this process, without checking the outcome of `statement`.

    A `computed` table is read instead of computed again, unless it has an irrational or undefined entry.
    """
    instance = _read_instance(statement, document, msgspec.convert(document["evidence"], _Evidence))
    for symbol in (symbol for symbol in statement.quantities if symbol.procedure):
        with suppress(ReplayError, ArithmeticError):
            instance[symbol] = instance.read_stored_value(symbol)
    return instance


def read_statement(document: Document) -> Statement:
    """Return the statement in a `document` created by this process."""
    return decode_without_procedures(msgspec.convert(document["evidence"], _Evidence).statement)


class _StoredInstance(Instance):
    """An instance that reads the solutions of recursive equations from the witness instead of solving them."""

    stored: Mapping[str, Any]
    certificates: Mapping[str, tuple[list[str], list[str]]]

    def propose_solution(self, symbol: Symbol, index: TableIndex, model: tuple[Choices, Rational] | None) -> Any:
        # Only a discounted MDP always has values. Any other table may be absent, and is then undefined.
        stored_value, location = self._find_entry(symbol, index)
        if stored_value is None and not model and list_irrational_operations(symbol):
            return super().propose_solution(symbol, index, model)  # a file holds no irrational value
        if stored_value is None and not (model and model[1] < 1):
            raise UndefinedTermError(f"it has no value for {location}")
        return self.read_stored_value(symbol, index)

    def propose_certificate(self, matrix: Matrix) -> ProgramCertificate:
        if (stored := self.certificates.get(compute_program_key(matrix))) is None:
            return super().propose_certificate(matrix)
        return ProgramCertificate(*(tuple(to_rational(x, "a certificate") for x in numbers) for numbers in stored))

    def make_rejection_error(self, symbol: Symbol | None) -> Exception:
        if symbol is None:
            return ReplayError("a stored certificate does not prove the result of its linear program")
        return ReplayError(
            f"the stored {symbol.name} is not the solution of its equation, {to_text.render_definition(symbol)}"
        )

    def read_stored_value(self, symbol: Symbol, index: TableIndex = ()) -> Any:
        is_in_domain = compile_term(symbol.domain, symbol.params)

        def read_entry(*position: Any) -> Any:
            if not is_in_domain(self, *position):
                return OUT_OF_DOMAIN
            stored_value, location = self._find_entry(symbol, position)
            if stored_value is None:
                raise ReplayError(f"it has no value for {location}")
            return self.parse_value(symbol.sort, stored_value, location)

        return build_table([self[param.sort] for param in symbol.params[len(index) :]], read_entry, *index)

    def _find_entry(self, symbol: Symbol, position: TableIndex) -> tuple[Any, str]:
        keys = [
            format_value(self, param.sort, element) for param, element in zip(symbol.params, position, strict=False)
        ]
        stored_value = self.stored.get(symbol.name)
        for key in keys:
            stored_value = stored_value.get(key) if isinstance(stored_value, dict) else None
        return stored_value, _format_entry_location(symbol, keys)

    def parse_value(self, sort: Sort, value: Any, location: str) -> Any:
        if sort is REAL:
            return to_rational(value, location)
        if sort is BOOL and isinstance(value, bool):
            return value
        if isinstance(sort, FunctionSort):
            if isinstance(value, str) and len(parts := value.split(",")) == self[sort.source]:
                return tuple(self.parse_value(sort.target, unquote(part), location) for part in parts)
        elif sort is not BOOL and value in get_element_names(self, sort):
            return get_element_names(self, sort).index(value)
        raise InputError(f"{location}: {quoted(value)} is not a value of {sort.name}")


def _format_entry_location(symbol: Symbol, keys: Sequence[str]) -> str:
    return symbol.name + (f"({', '.join(keys)})" if keys else "")


def _read_instance(statement: Statement, document: Document, evidence: _Evidence) -> _StoredInstance:
    instance, primary_mdp = _StoredInstance(), get_primary_mdp(statement)
    instance.stored, instance.certificates = evidence.values, evidence.certificates
    mdp = load(document) if primary_mdp else None
    instance.names = {primary_mdp.states: mdp.states, primary_mdp.actions: mdp.actions} if primary_mdp and mdp else {}
    other_sorts = [sort for sort in statement.sorts if sort not in instance.names]
    _check_keys("elements", evidence.elements, [sort.name for sort in other_sorts])
    instance.names = {**instance.names, **{sort: evidence.elements[sort.name] for sort in other_sorts}}
    for sort, element_names in instance.names.items():
        instance[sort] = len(build_name_index(element_names, f"element of {sort.name}"))
        if not 0 < len(element_names) <= MAX_ELEMENTS:
            raise InputError(f"{sort.name} must have from 1 to {MAX_ELEMENTS:,} elements")
    if estimate_evaluation_steps(statement, instance) > MAX_EVALUATION_COST:
        raise InputError(f"checking this witness may take more than {MAX_EVALUATION_COST:,} steps")
    if primary_mdp and mdp:
        from_model = from_mdps(primary_mdp, [mdp])
        if primary_mdp.partition and from_model.get(primary_mdp.partition.sort) != instance[primary_mdp.partition.sort]:
            raise ReplayError(f"the model's blocks are not those of {primary_mdp.partition.sort.name}")
        instance.update({symbol: from_model[symbol] for symbol in primary_mdp.symbols})
    _check_keys("values", evidence.values, [symbol.name for symbol in statement.symbols if symbol not in instance])
    for symbol in statement.variables:
        _read_variable(symbol, instance)
    try:
        is_first_task = not mdp or to_document(to_mdp(statement, instance))["choices"] == to_document(mdp)["choices"]
    except ArithmeticError:  # the stored task lacks a value that the model has
        is_first_task = False
    if not is_first_task:
        raise ReplayError("the model is not the first of the stored tasks")
    return instance


def _check_keys(section: str, actual: Mapping[str, object], expected: list[str]) -> None:
    if missing := [name for name in expected if name not in actual]:
        raise ReplayError(f"its {section} lack {missing[0]}")
    if extra := [name for name in actual if name not in expected]:
        raise ReplayError(f"its {section} include {quoted(extra[0])}, which the statement does not have")


def _read_variable(symbol: Symbol, instance: _StoredInstance) -> None:
    if any(isinstance(param.sort, FunctionSort) for param in symbol.params):
        raise InputError(f"the variable {symbol.name} cannot depend on a policy")
    try:
        if symbol not in instance:
            instance[symbol] = instance.read_stored_value(symbol)
        domain, arity = compile_table(symbol, TRUE)(instance), len(symbol.params)
        if dict(iter_entries(domain, arity)).keys() != dict(iter_entries(instance[symbol], arity)).keys():
            raise ReplayError(f"the model does not give {symbol.name} on just its domain")
    except ArithmeticError:
        raise ReplayError(f"the domain of {symbol.name} is undefined") from None


def _check_outcome(statement: Statement, instance: Instance) -> None:
    outcome = evaluate_statement(statement, instance)
    if outcome is get_witness_outcome(statement):
        return
    if instance.arithmetic_cost > MAX_ARITHMETIC_COST:
        raise ReplayError(COST_LIMIT_MESSAGE)
    if outcome in (Outcome.HOLDS, Outcome.FAILS):
        raise ReplayError(f"the conclusion {'holds' if outcome is Outcome.HOLDS else 'fails'} on it")
    kind, formulas = (
        ("condition", statement.conditions) if outcome is Outcome.EXCLUDED else ("premise", statement.premises)
    )
    try:
        failed_formula = next((formula for formula in formulas if not instance.evaluate_term(formula)), None)
        if failed_formula:
            raise ReplayError(f"a {kind} fails: {explain_formula(failed_formula, instance)[-1]}")
        instance.evaluate_term(statement.conclusion)
    except ArithmeticError as error:
        raise ReplayError(f"the statement is undefined on it: {describe_arithmetic_error(error)}") from None
    raise InternalError("re-evaluating the statement on the same instance gave a different outcome")


def _check_quantity(symbol: Symbol, instance: _StoredInstance) -> None:
    """Check that every stored value of `symbol` matches its equation, whether or not the verdict depends on it."""

    def compute_stored_tables(stored: Any, index: TableIndex) -> None:
        get_entry(instance[symbol], index)
        if len(index) < count_index_parameters(symbol) and isinstance(stored, dict):
            for key, subtable in stored.items():
                compute_stored_tables(
                    subtable, (*index, instance.parse_value(symbol.params[len(index)].sort, key, symbol.name))
                )

    def compare_entries(stored: Any, computed: Any, keys: tuple[str, ...]) -> None:
        location = _format_entry_location(symbol, keys)
        if isinstance(stored, dict) and isinstance(computed, dict):
            for key in stored | computed:
                compare_entries(stored.get(key), computed.get(key), (*keys, key))
        elif stored is None or computed is None or isinstance(computed, dict):
            if stored != computed:
                raise ReplayError(f"{location} has {'no value' if computed is None else 'no stored value'}")
        elif instance.parse_value(symbol.sort, stored, location) != instance.parse_value(
            symbol.sort, computed, location
        ):
            raise ReplayError(f"{location} is stored as {stored}, but its equation gives {computed}")

    compute_stored_tables(instance.stored[symbol.name], ())
    compare_entries(instance.stored[symbol.name], serialize_table(symbol, instance), ())
