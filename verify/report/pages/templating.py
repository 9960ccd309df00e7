"""The two template engines. Each escapes every value for its medium, unless the value is marked as markup."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2 import Environment, PackageLoader, StrictUndefined, Undefined
from markupsafe import Markup

from verify.logic.printing.listing import order_definitions, render_definition_lines, render_statement_lines
from verify.logic.printing.render import to_latex
from verify.report.figures.svg import to_inline_svg
from verify.report.pages.mathml import to_mathml
from verify.report.pages.template_cache import open_template_cache
from verify.report.render_cache import render_cached
from verify.report.text import verdict_text
from verify.report.text.formatting import escape_control_characters, format_count

_MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\w)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


class ImageFiles(dict[str, bytes]):
    """The pictures that a Markdown page refers to, by relative path."""

    def add_image(self, path: str, svg: str) -> Markup:
        """Store `svg` under `path`, and return its URL."""
        self[path] = svg.encode()
        return Markup(quote(path))


def render_html(template: str, **context: Any) -> str:
    return _get_html_environment().get_template(template).render(context)


def render_markdown(template: str, **context: Any) -> str:
    return _get_markdown_environment().get_template(template).render(context).strip() + "\n"


def format_anchor(id: str) -> str:
    return f"claim-{id}"


def escape_markdown(text: str) -> str:
    """Escape `text` so that it is neither inline markup nor the start of a list, heading or code block."""
    words = escape_control_characters(text).lstrip(" ")
    escaped = _LIST_NUMBER.sub(r"\1\\\2", _MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", words))
    return " " * text.startswith(" ") + escaped


def _format_code_block(lines: Iterable[str], language: str = "text") -> Markup:
    text = "\n".join(map(escape_control_characters, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markup(f"{fence}{language}\n{text}\n{fence}")


def _create_environment(**options: Any) -> Environment:
    loader = PackageLoader("verify.report")
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, **options)
    # Compiled code depends on the options and filters that this file sets, such as autoescaping.
    environment.bytecode_cache = open_template_cache(jinja2.__version__ + Path(__file__).read_text("utf-8"))
    environment.globals |= {"verdict_text": verdict_text, "counted": format_count, "anchor": format_anchor}
    environment.globals["cached"] = lambda key, claim, caller: render_cached(caller, key, claim=claim)
    return environment


def _is_text(value: object) -> bool:
    return not isinstance(value, Markup | Undefined)


@cache
def _get_html_environment() -> Environment:
    environment = _create_environment(
        autoescape=True, finalize=lambda value: escape_control_characters(str(value)) if _is_text(value) else value
    )
    environment.globals |= {"to_latex": to_latex, "unfolding_order": order_definitions, "inline": to_inline_svg}
    environment.filters["math"] = to_mathml
    return environment


@cache
def _get_markdown_environment() -> Environment:
    environment = _create_environment(finalize=lambda value: escape_markdown(str(value)) if _is_text(value) else value)
    environment.globals |= {"statement_lines": render_statement_lines, "definition_lines": render_definition_lines}
    environment.filters["fenced"] = _format_code_block
    return environment
