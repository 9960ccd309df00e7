"""Conversion of names and free text to LaTeX that requires only amsmath and amssymb."""

import re
import unicodedata
from functools import lru_cache

_GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδζηθκμνξπρστχψω"}
_GREEK |= {"ε": "varepsilon", "λ": "lambda", "φ": "varphi"}
_GREEK |= {"Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Π": "Pi", "Σ": "Sigma", "Φ": "Phi", "Ψ": "Psi"}
# γ, π, ρ, σ and φ are excluded: a parameter named gamma must differ from the built-in symbol γ.
_GREEK_BY_NAME = {
    "eps": "ε",
    "epsilon": "ε",
    **{word: letter for letter, word in _GREEK.items() if letter not in "γπρσφ"},
}
_SYMBOL_COMMANDS = {
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "·": "cdot",
    "×": "times",
    "∘": "circ",
    "∈": "in",
}
_SYMBOL_COMMANDS |= {"→": "to", "∞": "infty", "⌈": "lceil", "⌉": "rceil", "⌊": "lfloor", "⌋": "rfloor", "Ω": "Omega"}
_SYMBOL_COMMANDS |= {"▸": "triangleright", "…": "dots", "√": "surd"}
_MATH_REPLACEMENTS = {char: f"\\{word} " for char, word in (_GREEK | _SYMBOL_COMMANDS).items()}
_MATH_REPLACEMENTS |= {"−": "-", "′": "{}'", "²": "{}^{2}"}
ESCAPES = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or it would start an optional argument after a line break
    "]": "{]}",
}
_SYMBOL_PATTERN = re.compile(f"([{''.join(_MATH_REPLACEMENTS)}])")
_NAME_PATTERN = re.compile(r"([^\W_]+)(\*?)(?:\^([^\W_]+))?((?:_[^\W_]+)*)(′*)")


def escape_latex_text(text: str) -> str:
    """Escape `text` for LaTeX text mode."""

    def escape_char(char: str) -> str:
        if char in _MATH_REPLACEMENTS:
            return f"${_MATH_REPLACEMENTS[char].strip()}$"
        return ESCAPES.get(char, char) if char.isprintable() else f"U+{ord(char):04X}"

    return "".join(map(escape_char, text))


@lru_cache(maxsize=4096)
def format_latex_math_text(text: str) -> str:
    """Escape `text` for LaTeX math mode."""
    pieces = filter(None, _SYMBOL_PATTERN.split(text))
    return "".join(_MATH_REPLACEMENTS.get(piece) or rf"\text{{{escape_latex_text(piece)}}}" for piece in pieces)


@lru_cache(maxsize=4096)
def format_latex_name(name: str) -> str:
    """Typeset `name` as a symbol (Q*_φ, eps), or as a phrase that contains symbols ("φ is Q*-irrelevant")."""
    if parts := _NAME_PATTERN.fullmatch(name):
        return _format_symbol(parts)
    pieces, end = [], 0
    for word in _NAME_PATTERN.finditer(name):
        if any(word.groups()[1:]) or word[0] in _GREEK_BY_NAME or (len(word[0]) == 1 and word[0] not in "aI"):
            pieces += [format_latex_math_text(name[end : word.start()]), _format_symbol(word)]
            end = word.end()
    return "".join(pieces) + format_latex_math_text(name[end:])


def _format_symbol(parts: re.Match[str]) -> str:
    def format_identifier(word: str) -> str:
        word = _GREEK_BY_NAME.get(word, word)
        return word if len(word) == 1 and word.isascii() else "{" + format_latex_math_text(word) + "}"

    base, star, superscript, subscript, primes = parts.groups()
    upper = star + (format_identifier(superscript) if superscript else "")
    lower = ",".join(map(format_identifier, subscript.split("_")[1:]))
    scripts = (f"^{{{upper}}}" if upper else "") + (f"_{{{lower}}}" if lower else "")
    symbol = "{" + format_identifier(base) + scripts + "}" if scripts else format_identifier(base)
    return "{" + symbol + "'" * len(primes) + "}" if primes else symbol
