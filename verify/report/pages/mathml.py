"""Convert the renderer's LaTeX to MathML, in fragments between which a line may wrap."""

import re
from collections.abc import Iterator
from functools import lru_cache
from html import unescape
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

from verify.logic.printing.latex import ESCAPES
from verify.report.render_cache import render_cached

# The converter neither reads LaTeX's escapes inside \text nor escapes what it writes. So escaped characters travel
# through it as private-use code points, which names cannot hold, and ElementTree writes the result.
_PLACEHOLDERS = {code: chr(0xE000 + i) for i, code in enumerate(ESCAPES.values())}
_ORIGINALS = {ord(_PLACEHOLDERS[code]): char for char, code in ESCAPES.items()}
_GLYPHS = {"*": "∗", "~": "∼"}  # the converter gives these operators their typewriter forms
_ESCAPE = re.compile("|".join(map(re.escape, _PLACEHOLDERS)))
_TEXT = re.compile(rf"\\text\{{(?:{_ESCAPE.pattern}|[^{{}}])*\}}")
_WRAP_AFTER = set("=≠<>≤≥⇒⇔+−")


@lru_cache(maxsize=4096)
def to_mathml(latex: str) -> Markup:
    return render_cached(lambda: _convert_latex(latex), "mathml", latex)


def _convert_latex(latex: str) -> Markup:
    encoded = _TEXT.sub(lambda text: _ESCAPE.sub(lambda code: _PLACEHOLDERS[code[0]], text[0]), latex)
    [row] = convert_to_element(encoded)
    for element in row.iter():
        text = unescape(element.text or "")
        element.text = text.translate(_ORIGINALS) if element.tag == "mtext" else _GLYPHS.get(text, text)
        if element.tag == "msup" and set(unescape(element[1].text or "x")) <= set("′″‴"):
            element.tag = "mrow"  # a prime's glyph is raised already
        if element.tag == "mo" and element.text in ("(", ")", "[", "]", "{", "}", "/", "#", ":", "·"):
            element.attrib |= {"lspace": "0", "rspace": "0"}
    fragments: list[Markup] = []
    fragment = Element("math")
    for child in _flatten_row(row):
        if child.tag != "mtext":
            fragment.append(child)
        if child.tag == "mtext" or (child.text in _WRAP_AFTER and len(fragment) > 1):
            child.set("form", "infix")  # at the end of a piece, an operator would lose its spacing
            fragments += [
                _serialize_element(fragment),
                escape((child.text or "").replace("\xa0", " ") if child.tag == "mtext" else ""),
            ]
            fragment = Element("math")
    return Markup('<span class="math">{}</span>').format(Markup().join([*fragments, _serialize_element(fragment)]))


def _flatten_row(row: Element) -> Iterator[Element]:
    """Yield the children of `row`, flattening absolute values without fractions: a line cannot wrap inside a group."""
    for child in row:
        if child.tag == "mrow" and len(child) and child[0].text == "|" and child.find(".//mfrac") is None:
            for bar in (child[0], child[-1]):
                bar.attrib = {"stretchy": "false", "lspace": "0", "rspace": "0"}
            yield from _flatten_row(child)
        else:
            yield child


def _serialize_element(fragment: Element) -> Markup:
    return Markup(tostring(fragment, encoding="unicode", short_empty_elements=False) if len(fragment) else "")
