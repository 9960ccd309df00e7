"""A claim: a statement with its name, source, expected verdict and proof."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from inspect import Parameter, currentframe, getdoc, signature
from itertools import chain
from traceback import walk_stack
from types import FunctionType, ModuleType
from typing import Any, Protocol

from verify.core.evaluation.evaluate import BaseInstance
from verify.core.syntax.declare import Number
from verify.core.syntax.local_names import record_local_names
from verify.core.syntax.premises import given
from verify.core.syntax.snapshot import Snapshot, is_user_code
from verify.core.syntax.syntax import Expr, to_term
from verify.core.terms.statement import Statement
from verify.core.terms.terms import REAL, Symbol
from verify.display import HtmlReprMixin, TextStrMixin
from verify.errors import LanguageError

_CLAIMS_ATTRIBUTE = "__claims__"
_ID_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Verdict(StrEnum):
    PROVED = "proved"
    CONDITIONAL = "conditional"
    BOUNDED = "bounded"
    TESTED = "tested"
    WITNESSED = "witnessed"
    REFUTED = "refuted"
    VACUOUS = "vacuous"
    UNKNOWN = "unknown"


class Finding(StrEnum):
    """The reason why a published statement fails."""

    FALSE = "false"
    MISSING_HYPOTHESIS = "missing hypothesis"
    AMBIGUOUS = "ambiguous"


class ModelParameter(ABC):
    """A type that declares the variables of an MDP when it annotates a parameter of a claim."""

    @abstractmethod
    def add_primes(self, primes: str) -> None:
        """Append `primes` to the names of the variables, to tell them from those of an earlier parameter."""

    @property
    @abstractmethod
    def symbols(self) -> tuple[Symbol, ...]:
        """The variables that belong to the claim even if no formula mentions them."""


class InstanceSource(Protocol):
    def iter_instances(self, statement: Statement) -> Iterable[Any]: ...


@dataclass(eq=False)
class Claim(HtmlReprMixin, TextStrMixin):
    """A statement with its id, metadata and optional written proof. The `claim` decorator creates it."""

    id: str
    function: Callable[..., Statement | Expr]
    expect: Verdict | None = None  # only compared with the verdict; by default the claim is expected to be true
    source: str = ""
    reading: str = ""  # the interpretation chosen where the source is ambiguous
    finding: Finding | None = None
    repair: str = ""  # how to correct a false claim; may refer to other claims by id
    assuming: tuple[str, ...] = ()  # classical theorems that the summary needs beyond the statement
    needs: tuple[Claim, ...] = ()  # lemmas that the summary needs beyond the statement; each must be proved
    examples: Callable[[], Iterable[InstanceSource]] | None = (
        None  # instances from a generator, tried before any search
    )
    script: Callable[..., Any] | None = None
    cause: str = ""  # why a false claim fails, in a sentence
    justification: str = ""  # why the statement supplies the hypotheses of the theorems in `assuming`; not checked
    snapshot: Snapshot | None = field(default=None, repr=False)  # set if the build at the decorator failed

    @property
    def summary(self) -> str:
        return " ".join((getdoc(self.function) or "").split())

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The arguments of `function`: a fresh variable for each annotated parameter, or its default."""
        arguments: dict[str, Any] = {}
        mdp_count = 0
        for name, parameter in signature(self.function, eval_str=True).parameters.items():
            arguments[name] = value = self._make_argument(parameter)
            if isinstance(value, ModelParameter):
                if mdp_count:
                    value.add_primes("′" * mdp_count)
                mdp_count += 1
        return arguments

    def _make_argument(self, parameter: Parameter) -> Any:
        """Return a fresh variable of the annotated type or, if `parameter` has a default, that value."""
        name, annotation = parameter.name, parameter.annotation
        is_variable = isinstance(annotation, type) and issubclass(annotation, ModelParameter | Number)
        if parameter.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            raise LanguageError(
                f"the parameter {name!r} of claim {self.id!r} must accept a keyword argument: remove the *, ** or /"
            )
        if parameter.default is Parameter.empty:
            if not is_variable:
                raise LanguageError(
                    f"annotate the parameter {name!r} of claim {self.id!r} with Setting, AnyMdp, Undiscounted, Tasks, "
                    "Number, NonNegative, Positive, Probability or Natural"
                )
            return annotation(name)
        if not is_variable:
            return parameter.default
        if issubclass(annotation, Number):
            value = Expr(to_term(parameter.default))
            is_constant = value.term.sort is REAL and not value.term.symbols
            if is_constant and BaseInstance().evaluate_term(to_term(annotation.build_constraint(value))):
                return value
        raise LanguageError(
            f"the default of the parameter {name!r} of claim {self.id!r} is not a constant {annotation.__name__}. "
            "Remove the default to make it a variable."
        )

    @cached_property
    def statement(self) -> Statement:
        if self.snapshot is None:
            return self._build_statement()
        with self.snapshot.restore_bindings():
            self.snapshot.check_bindings_unmodified()
            return self._build_statement()

    def _build_statement(self) -> Statement:
        # A user's claim is built before its proof is attached.
        is_known = not is_user_code(self.function)
        script_names = list(signature(self.script).parameters)[1:] if is_known and self.script else []
        try:
            arguments = self.arguments
            with record_local_names(self.function, script_names if is_known else None) as local_names:
                result = self.function(**arguments)
        except BaseException:
            vars(self).pop("arguments", None)  # the next attempt starts from new variables
            raise
        statement = result if isinstance(result, Statement) else replace(given().then(result), scope={})
        declared = [
            value.term.symbols if isinstance(value, Expr) else value.symbols
            for value in self.arguments.values()
            if isinstance(value, ModelParameter | Number)
        ]
        scope = {**local_names, **statement.scope}
        return replace(statement, declared=tuple(chain(statement.declared, *declared)), scope=scope)

    def proof[ProofScript: Callable[..., Any]](self, script: ProofScript) -> ProofScript:
        """Attach a written proof to this claim. Use it as a decorator.

        Args:
            script: A function that takes a `Proof`, then any of the claim's parameters and local variables by name.

        Returns:
            `script`, unchanged.
        """
        self.script = script
        return script


def claim(
    id: str,
    *,
    expect: str | None = None,
    source: str = "",
    reading: str = "",
    finding: str | None = None,
    cause: str = "",
    repair: str = "",
    assuming: Sequence[str] = (),
    justification: str = "",
    needs: Sequence[Claim] = (),
    examples: Callable[[], Iterable[InstanceSource]] | None = None,
) -> Callable[[Callable[..., Statement | Expr]], Claim]:
    """Return a decorator that turns a function into a claim.

    The function's annotated parameters are the variables. It returns a statement or a formula, and its docstring is
    the summary in reports.

    Args:
        id: A unique identifier of at most 100 letters, digits, ".", "-" or "_".
        expect: The expected verdict. By default "proved", "conditional" and "witnessed" pass.
        source: A citation for the statement.
        reading: The interpretation chosen where the source is ambiguous.
        finding: For a false claim: "false", "missing hypothesis" or "ambiguous".
        cause: For a false claim: why it fails.
        repair: For a false claim: how to correct it.
        assuming: Classical theorems that the summary needs beyond the statement. A proof then gives "conditional".
        justification: Why the summary follows from the statement and the theorems in `assuming`. It is not checked.
        needs: Lemmas that the summary needs beyond the statement. The verdict is "unknown" unless all are proved.
        examples: A function that returns `Example` objects, which are evaluated before any search.

    Example:
        >>> @claim("q-at-most-v")
        ... def q_at_most_v(m: AnyMdp):
        ...     return forall(m.pairs, lambda s, a: m.Q(s, a) <= m.V(s))
        >>> q_at_most_v.id, q_at_most_v.statement.premises
        ('q-at-most-v', ())
    """
    if not isinstance(id, str) or not _ID_PATTERN.fullmatch(id):
        raise LanguageError('a claim needs an id of at most 100 letters, digits, ".", "-" or "_": @claim("my-lemma")')
    expected_verdict, finding_kind = (
        _parse_enum_option(Verdict, expect, "expect"),
        _parse_enum_option(Finding, finding, "finding"),
    )
    assumed_theorems = (assuming,) if isinstance(assuming, str) else tuple(assuming)
    if justification and not assumed_theorems:
        raise LanguageError(f"{id} has a justification but no assuming=[...]: name the theorem that it relies on")
    return lambda function: _register_claim(
        Claim(
            id,
            function,
            expected_verdict,
            source,
            reading,
            finding_kind,
            repair,
            assumed_theorems,
            tuple(needs),
            examples,
            cause=cause,
            justification=justification,
        )
    )


def _register_claim(new_claim: Claim) -> Claim:
    """Register `new_claim` in the executing module, so that a loop or a reused function name cannot hide it."""
    frames = (frame for frame, _ in walk_stack(currentframe()) if frame.f_code.co_name == "<module>")
    earlier_claims: list[Claim] = (
        frame.f_globals.setdefault(_CLAIMS_ATTRIBUTE, []) if (frame := next(frames, None)) else []
    )
    # Build user claims now, before a loop or an assignment rebinds a name that they read. Built-in claims are lazy.
    if is_user_code(new_claim.function):
        _build_deferred_claims(earlier_claims, new_claim)
        if not _try_build_statement(new_claim):  # it may call a helper defined later; the next build reports any error
            new_claim.snapshot = Snapshot(new_claim.function)
    earlier_claims.append(new_claim)
    return new_claim


def _try_build_statement(pending_claim: Claim) -> bool:
    try:
        pending_claim.statement  # noqa: B018
    except Exception:
        return False
    return True


def _build_deferred_claims(earlier_claims: Sequence[Claim], current: Claim) -> None:
    """Build the claims whose helpers now exist, before those can be redefined."""
    for earlier_claim in earlier_claims:
        is_deferred = earlier_claim.snapshot is not None and "statement" not in vars(earlier_claim)
        if (
            is_deferred
            and _try_build_statement(earlier_claim)
            and _is_same_loop_body(earlier_claim.function, current.function)
        ):
            raise LanguageError(
                f"claim {current.id!r} uses a name that its loop defines further down, so it would get the value "
                "from the previous iteration. Define that name above the claim."
            )


def _is_same_loop_body(first: Any, second: Any) -> bool:
    """Return whether both functions come from one `def`, executed twice in one scope."""
    if not (isinstance(first, FunctionType) and isinstance(second, FunctionType)):
        return False
    cells = zip(first.__closure__ or (), second.__closure__ or (), strict=False)
    return first.__code__ is second.__code__ and all(left is right for left, right in cells)


def _parse_enum_option(enum_type: type[StrEnum], value: str | None, option_name: str) -> Any:
    if value is not None and value not in list(enum_type):
        raise LanguageError(f"{option_name} must be one of {', '.join(map(repr, map(str, enum_type)))}, not {value!r}")
    return value and enum_type(value)


def list_module_claims(module: ModuleType) -> list[Claim]:
    """Return the claims that `module` defines, excluding those that it imports."""
    return list(vars(module).get(_CLAIMS_ATTRIBUTE, ()))
