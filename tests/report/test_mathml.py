from collections import Counter
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from verify.logic.printing.latex import format_latex_name
from verify.report.pages.mathml import to_mathml

SPECIAL_CHARACTERS = "<>&;#$%{}[]\\|~\"'"
TAGS = {"span", "math", "mrow", "mi", "mn", "mo", "mtext", "msub", "msup", "msubsup"}


@settings(max_examples=150)
@given(st.text(SPECIAL_CHARACTERS + "ax1 _^*′φ²-", min_size=1, max_size=8) | st.text(min_size=1, max_size=8))
def test_mathml_preserves_special_characters(name):
    root = ElementTree.fromstring(to_mathml(format_latex_name(name) + "(s)"))
    assert {element.tag for element in root.iter()} <= TAGS
    written, shown = (
        Counter(filter(SPECIAL_CHARACTERS.__contains__, text)) for text in (name, "".join(root.itertext()))
    )
    assert shown == written


def test_absolute_value_wraps_unless_it_contains_fraction():
    assert to_mathml(r"\left|x - y\right|").count("<math>") == 2
    assert to_mathml(r"\left|\dfrac{x}{z} - y\right|").count("<math>") == 1
