"""A traced run of a claim's function, which relates the terms of its statement to expressions in its source."""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Rational as ExactNumber
from traceback import walk_stack
from typing import Any, Self

import msgspec

from verify.core.evaluation.encoding import encode_statement
from verify.core.syntax.claims import Claim
from verify.core.syntax.premises import given
from verify.core.syntax.syntax import Expr, to_term
from verify.core.terms.statement import Statement
from verify.core.terms.terms import Const, Op, Operator, Term
from verify.logic.vocabulary.mdps import SymbolicMdp
from verify.logic.vocabulary.parameter_types import Tasks
from verify.repairs.comparisons import format_unfolded
from verify.repairs.source import FILE_NAME, LANGUAGE_NAMES, ClaimSource, Edit

_RECORDER_NAME = "__record__"
_RECORDED_NODES = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Attribute, ast.Subscript, ast.Constant)
_INFIX_OPERATORS = frozendict(
    {Operator.ADD: "+", Operator.SUB: "-", Operator.MUL: "*", Operator.DIV: "/", Operator.POW: "**"}
)


@dataclass(frozen=True)
class Site:
    """An expression in the source."""

    span: Edit  # its position and text
    node_type: type[ast.expr]
    parent_type: type[ast.AST]
    argument_end: int | None  # the offset after the last argument, if it is a call with arguments

    def contains_site(self, other: Site) -> bool:
        outer, inner = self.span, other.span
        return outer.segment_index == inner.segment_index and outer.start <= inner.start and inner.end <= outer.end


@dataclass(frozen=True, eq=False)
class Scope:
    """The variables that are visible at an expression, and the source of terms in those variables."""

    variables: Mapping[str, Any]
    global_variables: Mapping[str, Any]
    known_texts: Mapping[Term, Sequence[str]] = field(default_factory=dict)  # from any scope, in order of preference

    def evaluate_text(self, text: str) -> Term | None:
        """Return the term that the Python expression `text` builds, or None if it builds none here."""
        try:
            return to_term(eval(text, {**self.global_variables, **self.variables, **LANGUAGE_NAMES}))
        except Exception:  # the text may come from another scope of the user's code
            return None

    def iter_mdp_names(self) -> Iterator[tuple[str, SymbolicMdp]]:
        for name, value in self.variables.items():
            if isinstance(value, SymbolicMdp | Tasks):
                yield (f"{name}.mdp", value.mdp) if isinstance(value, Tasks) else (name, value)

    @cached_property
    def _variable_texts(self) -> dict[Term, str]:
        discounts = [(f"{name}.discount", mdp.discount) for name, mdp in self.iter_mdp_names()]
        named = [(name, value) for name, value in self.variables.items() if isinstance(value, Expr)]
        return {value.term: text for text, value in reversed([*named, *discounts])}

    def format_term(self, term: Term) -> str | None:
        """Return a Python expression for `term`, or None if it has a part that cannot be named here."""
        if isinstance(term, Const):
            numerator, denominator = term.value.numerator, term.value.denominator
            return str(numerator) if denominator == 1 else f"Fraction({numerator}, {denominator})"
        for text in self.known_texts.get(term, ()):
            if self.evaluate_text(text) is term:
                return text
        if term not in self._variable_texts and isinstance(term, Op) and term.name in _INFIX_OPERATORS:
            left, right = map(self.format_term, term.args)
            return left and right and f"({left}) {_INFIX_OPERATORS[term.name]} ({right})"
        return self._variable_texts.get(term)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One evaluation of a site."""

    site: Site
    value: Term | given
    variables: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Trace:
    """Without `source` there are no evaluations, and repairs are made on the statement alone."""

    claim: Claim
    traced_claim: Claim  # it has an equal statement, in the symbols of the traced run
    source: ClaimSource | None = None
    evaluations: Sequence[Evaluation] = ()

    @classmethod
    def from_claim(cls, claim: Claim) -> Self:
        expected = msgspec.json.encode(encode_statement(claim.statement))
        for includes_helpers in (True, False):  # a local variable of the claim may shadow a global of a helper
            with suppress(Exception):  # there is no source, or the globals have changed since the claim was built
                source = ClaimSource.from_claim(claim, includes_helpers=includes_helpers)
                evaluations: list[Evaluation] = []
                traced_claim = _build_traced_claim(source, evaluations)
                if msgspec.json.encode(encode_statement(traced_claim.statement)) == expected:
                    return cls(claim, traced_claim, source, evaluations)
        return cls(claim, claim)

    @property
    def statement(self) -> Statement:
        return self.traced_claim.statement

    def get_scope(self, evaluation: Evaluation | None) -> Scope:
        """Return the scope of `evaluation`, or else the variables that a written proof can ask for."""
        texts: dict[Term, dict[str, None]] = {}

        def get_sort_key(other: Evaluation) -> tuple[bool, int]:
            return not (evaluation and evaluation.site.contains_site(other.site)), len(other.site.span.text)

        for other in sorted(self.evaluations, key=get_sort_key):
            if isinstance(other.value, Term):
                texts.setdefault(other.value, {})[other.site.span.text] = None
        variables = evaluation.variables if evaluation else self.traced_claim.arguments | dict(self.statement.scope)
        global_variables = self.source.namespace if self.source else {}
        return Scope(variables, global_variables, {term: list(options) for term, options in texts.items()})

    def build_edited_claim(self, edits: Sequence[Edit], **extra_globals: Any) -> tuple[str, Claim] | None:
        """Return the edited body and its claim, or None if that body does not build a statement."""
        if self.source:
            with suppress(Exception):  # it is the user's code, with other values
                body = self.source.apply_edits(edits)
                claim = self.source.build_claim(ast.parse(body).body, **extra_globals)
                claim.statement  # noqa: B018 - the build is what may raise
                return body, claim
        return None

    def build_repaired_claim(self, statement: Statement, edits: Sequence[Edit] | None) -> tuple[str | None, Claim]:
        """Return the edited body and its claim if `edits` give `statement`, or else None and a claim of `statement`."""
        edited = None if edits is None else self.build_edited_claim(edits)
        if edited and format_unfolded(edited[1].statement) == format_unfolded(statement):
            return edited
        return None, replace(self.claim, function=lambda: statement, expect=None, snapshot=None, script=None)


def _build_traced_claim(source: ClaimSource, evaluations: list[Evaluation]) -> Claim:
    """Return a copy of the claim whose function appends to `evaluations` when it runs."""
    sites: list[Site] = []

    def instrument_node(node: Any, parent: ast.AST, segment_index: int) -> Any:
        if isinstance(node, list):
            return [instrument_node(item, parent, segment_index) for item in node]
        if not isinstance(node, ast.AST) or isinstance(node, ast.pattern | ast.JoinedStr | ast.TemplateStr):
            return node
        site_index, segment = None, source.segments[segment_index]
        if isinstance(node, _RECORDED_NODES) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            span = Edit(segment_index, *segment.get_span(node), ast.unparse(node))
            argument_end = segment.get_span(node.args[-1])[1] if isinstance(node, ast.Call) and node.args else None
            site_index = len(sites)
            sites.append(Site(span, type(node), type(parent), argument_end))
        for name, child in ast.iter_fields(node):
            setattr(node, name, instrument_node(child, node, segment_index))
        if site_index is None:
            return node
        assert isinstance(node, ast.expr)
        return ast.copy_location(ast.Call(ast.Name(_RECORDER_NAME), [ast.Constant(site_index), node]), node)

    def record_value(site_index: int, value: Any) -> Any:
        if isinstance(value, Expr | given | ExactNumber) and not isinstance(value, bool):
            caller, variables = sys._getframe(1), dict[str, Any]()
            for frame, _ in walk_stack(caller):
                code = frame.f_code
                if code.co_filename == FILE_NAME and (
                    frame is caller or caller.f_code.co_qualname.startswith(f"{code.co_qualname}.")
                ):
                    variables = {**frame.f_locals, **variables}
            recorded = value if isinstance(value, given) else to_term(value)
            evaluations.append(Evaluation(sites[site_index], recorded, variables))
        return value

    modules = [ast.parse(segment.text) for segment in source.segments]
    body = [node for index, module in enumerate(modules) for node in instrument_node(module.body, module, index)]
    return source.build_claim(body, **{_RECORDER_NAME: record_value})
