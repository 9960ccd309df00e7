"""A claim and its proof as LaTeX environments of amsthm."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import groupby

from verify.core.syntax.claims import Claim
from verify.logic.printing.latex import escape_latex_text
from verify.logic.printing.listing import order_definitions
from verify.logic.printing.render import FormulaLine, to_latex
from verify.report.text.verdict_text import PROSE_HEADING, describe_unchecked_argument, format_list, summarize_proof
from verify.run.results import ProofRecord

HEADER = r"% Written by mdp-verify. It needs \usepackage{amsmath,amssymb,amsthm}."
_LIST_OPTIONS = r"\leftmargin=4.5em \labelwidth=4em \labelsep=0.5em \itemsep=0pt \parsep=2pt"
# Symbols that are common in docstrings, and that `escape_latex_text` leaves as they are.
_SYMBOL_COMMANDS = {"‖": "|", "∀": "forall", "∃": "exists", "∑": "sum", "∏": "prod", "√": "surd", "↦": "mapsto"}
_SYMBOL_COMMANDS |= {"⇒": "Rightarrow", "⇔": "Leftrightarrow", "∧": "wedge", "∨": "vee", "¬": "neg", "±": "pm"}
_SYMBOL_COMMANDS |= {"⊂": "subset", "⊆": "subseteq", "∪": "cup", "∩": "cap", "∉": "notin", "∅": "emptyset"}
_SYMBOL_COMMANDS |= {"∇": "nabla", "∂": "partial", "ℓ": "ell", "ϵ": "epsilon", "ϕ": "phi"}
_SCRIPT_COMMANDS = frozendict({"<sub>": "textsubscript", "<super>": "textsuperscript"})
# What pdfLaTeX sets in its default font encoding, after canonical decomposition.
_SUPPORTED_PATTERN = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßøØæÆœŒłŁ–—‘’“”…§°]")


def render_theorem(claim: Claim, proof: ProofRecord | None) -> str:
    """Return a `theorem` and a `proof` environment, or a `conjecture` environment if `proof` is None."""
    environment = "theorem" if proof else "conjecture"
    primary_symbols, other_symbols = order_definitions(claim.statement)
    definitions = [
        line
        for symbol in (*primary_symbols, *(symbol for symbol in other_symbols if not symbol.is_variable))
        for line in to_latex.render_symbol_details(symbol)
    ]
    title = escape_latex_text(claim.source or claim.id)
    # The summary of such a claim says more than the statement that was proved.
    is_summary_proved = not (claim.assuming or claim.needs)
    parts = [
        rf"\ifcsname {environment}\endcsname\else\newtheorem{{{environment}}}{{{environment.capitalize()}}}\fi",
        rf"\begin{{{environment}}}[{{{title}}}]\label{{claim:{claim.id}}}",
        escape_latex_text(claim.summary * is_summary_proved) or r"\leavevmode",
        _format_lines([*to_latex.render_statement(claim.statement), *_set_first_lead(definitions, "where")]),
        rf"\end{{{environment}}}",
    ]
    if proof:
        parts += [r"\begin{proof}", *_format_proof(proof), r"\end{proof}"]
    if not is_summary_proved:
        lemmas = [f"It needs the lemma {lemma.id}: {lemma.summary}" for lemma in claim.needs]
        sentences = [claim.summary, *lemmas, *describe_unchecked_argument(claim.assuming, claim, {})]
        parts.append(rf"\par\noindent\emph{{{PROSE_HEADING}.}} {escape_latex_text(' '.join(sentences))}")
    text = unicodedata.normalize("NFC", "\n".join(parts))
    return "".join(_escape_unsupported_characters(text)) + "\n"


def _set_first_lead(lines: list[FormulaLine], lead: str) -> list[FormulaLine]:
    return [line._replace(lead="" if index else lead) for index, line in enumerate(lines)]


def _format_proof(proof: ProofRecord) -> list[str]:
    steps = [
        _format_item(f"{number}.", step._replace(lead=""), escape_latex_text(step.lead) + " ")
        for number, step in enumerate(proof.typeset, 1)
    ]
    citations = [
        f"It uses the {kind} {format_list(ids)}."
        for kind, ids in (("lemmas", proof.lemmas), ("laws", proof.laws))
        if ids
    ]
    summary = escape_latex_text(" ".join([summarize_proof(proof), *citations]))
    return [r"\leavevmode", *[_format_list_environment(steps)] * bool(steps), rf"\raggedright {summary}"]


def _format_lines(lines: Iterable[FormulaLine]) -> str:
    return _format_list_environment(_format_item(line.lead, line) for line in lines)


def _format_item(label: str, line: FormulaLine, prefix: str = "") -> str:
    gloss = rf"\quad ({escape_latex_text(line.gloss)})" if line.gloss else ""
    return rf"\item[{{{escape_latex_text(label)}}}] " + r"\quad " * line.depth + f"{prefix}${line.formula}${gloss}"


def _format_list_environment(items: Iterable[str]) -> str:
    """Formulas are inline, so that TeX can break a long one."""
    return "\n".join([rf"\begin{{list}}{{}}{{{_LIST_OPTIONS}}}\upshape\raggedright", *items, r"\end{list}"])


def _escape_unsupported_characters(text: str) -> Iterable[str]:
    """Yield `text` in pieces that pdfLaTeX accepts. Another script is kept for LuaLaTeX and XeLaTeX."""
    for is_known, group in groupby(text, lambda character: _translate_character(character) is not None):
        characters = "".join(group)
        if is_known:
            yield from filter(None, map(_translate_character, characters))
        else:
            code_points = " ".join(f"U+{ord(character):04X}" for character in characters)
            yield rf"\text{{\ifdefined\Umathchar {characters}\else {code_points}\fi}}"


def _translate_character(character: str) -> str | None:
    is_latin = ord(character) < 0x180 or unicodedata.category(character).startswith("P")
    if character.isascii() or (is_latin and _SUPPORTED_PATTERN.fullmatch(unicodedata.normalize("NFD", character))):
        return character
    if character in _SYMBOL_COMMANDS:
        return rf"\ensuremath{{\{_SYMBOL_COMMANDS[character]}}}"
    tag, base = unicodedata.decomposition(character).partition(" ")[0], unicodedata.normalize("NFKC", character)
    return rf"\text{{\{_SCRIPT_COMMANDS[tag]}{{{base}}}}}" if tag in _SCRIPT_COMMANDS and base.isascii() else None
