"""The source of a claim's function and of its helpers, and the claims that edits of that source state."""

import ast
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from textwrap import dedent
from types import FunctionType
from typing import Any, NamedTuple, Self

from verify.core.syntax.binders import forall
from verify.core.syntax.claims import Claim
from verify.core.syntax.premises import given
from verify.core.syntax.snapshot import is_user_code
from verify.core.syntax.syntax import implies

FILE_NAME = "<repair>"
# The names of `verify.language` that an edit may use.
LANGUAGE_NAMES = frozendict({"Fraction": Fraction, "forall": forall, "given": given, "implies": implies})
_MISSING = object()


class Edit(NamedTuple):
    """A replacement of the UTF-8 bytes from `start` to `end` in one segment."""

    segment_index: int
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Segment:
    """The definition of a helper function, or the body of the claim's function if `helper_name` is None."""

    text: str
    helper_name: str | None = None

    def get_span(self, node: ast.expr) -> tuple[int, int]:
        """Return the byte offsets of `node`, which was parsed from `text`."""
        assert node.end_lineno is not None and node.end_col_offset is not None
        line_lengths = [len(line) for line in self.text.encode().splitlines(keepends=True)]
        return (
            sum(line_lengths[: node.lineno - 1]) + node.col_offset,
            sum(line_lengths[: node.end_lineno - 1]) + node.end_col_offset,
        )


@dataclass(frozen=True)
class ClaimSource:
    claim: Claim
    namespace: Mapping[str, Any]  # the global and closure variables of the claim's function
    segments: tuple[Segment, ...]  # the body is last

    @classmethod
    def from_claim(cls, claim: Claim, *, includes_helpers: bool) -> Self:
        """Raise OSError, SyntaxError or TypeError if the source of the claim's function is not available."""
        namespace = _get_namespace(claim.function)
        helpers = _list_helpers(claim.function, namespace) if includes_helpers else []
        return cls(claim, namespace, (*helpers, Segment(_get_body_text(claim.function))))

    def apply_edits(self, edits: Sequence[Edit]) -> str:
        """Return the edited body. It starts with a copy of each helper that is edited or calls an edited one."""
        contents = [segment.text.encode() for segment in self.segments]
        for index, start, end, text in sorted(edits, reverse=True):
            contents[index] = contents[index][:start] + text.encode() + contents[index][end:]
        included = {edit.segment_index for edit in edits} | {len(contents) - 1}
        used_names = [_collect_names(content.decode()) for content in contents]
        for _ in contents:
            copied_names = {self.segments[index].helper_name for index in included}
            included |= {index for index, names in enumerate(used_names) if names & copied_names}
        missing_names = [
            name
            for name, value in LANGUAGE_NAMES.items()
            if self.namespace.get(name) is not value and any(f"{name}(" in edit.text for edit in edits)
        ]
        imports = [f"from verify.language import {', '.join(missing_names)}"] if missing_names else []
        return "\n\n".join([*imports, *(contents[index].decode().rstrip() for index in sorted(included))])

    def build_claim(self, body: Iterable[ast.stmt], **extra_globals: Any) -> Claim:
        """Return the claim whose function has the original signature and globals, and the statements `body`."""
        signature = inspect.signature(self.claim.function, eval_str=True)
        module = ast.parse(f"def __claim__({', '.join(signature.parameters)}): ...")
        [definition] = module.body
        assert isinstance(definition, ast.FunctionDef)
        definition.body = list(body)
        namespace = {**self.namespace, **extra_globals}
        exec(compile(ast.fix_missing_locations(module), FILE_NAME, "exec"), namespace)
        function = namespace["__claim__"]
        function.__signature__ = signature
        return replace(self.claim, function=function, expect=None, snapshot=None)


def _get_namespace(function: Any) -> dict[str, Any]:
    return {**function.__globals__, **inspect.getclosurevars(function).nonlocals}


def _parse_definition(function: Callable[..., Any]) -> tuple[list[str], ast.FunctionDef]:
    """Return the dedented source lines of `function`, and their syntax tree."""
    text = dedent(inspect.getsource(function).expandtabs(4))
    definition = ast.parse(text).body[0]
    if not isinstance(definition, ast.FunctionDef) or definition.name != function.__name__:
        raise TypeError(f"{function.__name__} is not defined by a def statement")
    return text.split("\n"), definition


def _get_body_text(function: Callable[..., Any]) -> str:
    """Return the dedented body of `function`, with its comments and without its docstring."""
    lines, definition = _parse_definition(function)
    first, *_ = statements = definition.body[ast.get_docstring(definition) is not None :]
    if lines[first.lineno - 1].encode()[: first.col_offset].strip():  # it shares a line with the header
        return "\n".join(map(ast.unparse, statements))
    start = first.lineno - 1
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return dedent("\n".join(lines[start:])).rstrip()


def _collect_names(text: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}


def _list_helpers(function: Any, namespace: Mapping[str, Any]) -> list[Segment]:
    """Return the undecorated functions, other than the language's, that `function` calls by name, transitively.

    A caller precedes its helpers, so that their copies replace any that it imports.
    """
    segments: dict[str, Segment] = {}
    pending = [function]
    for caller in pending:
        for name, value in _get_referenced_values(caller).items():
            is_helper = isinstance(value, FunctionType) and value.__name__ == name and name not in segments
            if is_helper and (is_user_code(value) or value.__globals__ is function.__globals__):
                with suppress(OSError, SyntaxError, TypeError):
                    lines, definition = _parse_definition(value)
                    if not definition.decorator_list:
                        segments[name] = Segment("\n".join([*_list_import_lines(value, namespace), *lines]), name)
                        pending.append(value)
    return list(segments.values())


def _list_import_lines(helper: Any, namespace: Mapping[str, Any]) -> list[str]:
    """Return the import of the globals that a copy of `helper` needs and that `namespace` lacks."""
    values = _get_referenced_values(helper)
    names = sorted(name for name, value in values.items() if namespace.get(name, _MISSING) is not value)
    return [f"from {helper.__module__} import {', '.join(names)}", ""] if names else []


def _get_referenced_values(function: Any) -> dict[str, Any]:
    """Return the global and closure variables that the source of `function` reads."""
    namespace, (_, definition) = _get_namespace(function), _parse_definition(function)
    nodes = [node for statement in definition.body for node in ast.walk(statement)]
    names = dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name))
    local_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    return {name: namespace[name] for name in names if name in namespace and name not in local_names}
