import re
import subprocess
import sys
from collections import Counter
from functools import cache
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.report import samples
from tests.report.samples import CLAIMS, ESCAPED_NAMES, ESCAPED_PROSE, build_report, list_generated_results
from verify.core.numbers.rationals import ZERO, mpq
from verify.core.syntax.claims import Verdict
from verify.language import Example, Number, claim, given
from verify.papers import load_catalogue
from verify.papers.figures import build_figures, build_loss_plot, build_size_plot
from verify.prove.engine import prove_claim
from verify.report.figures.plots import FORMATS, render_plot
from verify.report.pages.gallery import render_gallery_files
from verify.report.writer import render_report_files
from verify.run.decide import to_proof_record
from verify.run.figure_data import Figures, Plot, Series, SizeRow
from verify.run.results import NotableInstance, PremiseCheck, Result, compare_with_expected
from verify.run.witness import to_witness


class ParsedPage(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self._texts = Counter(), [], []
        self.feed(source if isinstance(source, str) else source.decode())
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes

    def handle_data(self, data):
        self._texts.append(data)

    def values(self, *names):
        return [value for name, value in self.attributes if name in names]


@cache
def parse_markdown(source):
    return ParsedPage(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source.decode()))


parse_html = cache(ParsedPage)


def parse_pages(files):
    return parse_html(files["report.html"]), parse_markdown(files["report.md"])


@pytest.fixture(scope="module")
def report_outputs():
    results = [list_generated_results().get(each.id) or samples.build_proved_result(each) for each in load_catalogue()]
    row = SizeRow("Taxi", {"ground": 501, "Q*": 302}, {"Q*": "489"}, "With a terminal state.")
    return render_report_files(build_report(*results, table_2=[row]), CLAIMS, build_figures(CLAIMS))


def test_html_and_markdown_include_all_claim_details(report_outputs):
    expected = [
        "Li et al. 2006, Theorem 3 and Figure 1(b)",
        "The figure is reconstructed from the prose.",
        "7/5 < 9/5",
        "Take the worst state.",
        "A maximum bounds every value",
        "A table that misses Bellman's equation",
        "differs from its expectation by ε or more",
        "Through a bisimulation they have the same law.",
        "Only the appendix was checked",
        "planning is safe up to a*",
        "false under one reading",
        "1,000 of 1,200 met the premises",
        "SMT-generated instances: 8 of 9",
        "left side over right side: 7/8",
        "mdp-verify check li.figure-1b",
        "mdp-verify replay witnesses/li.figure-1b.json",
        "printed 489",
        "z3-solver",
    ]
    for page in parse_pages(report_outputs):
        assert [text for text in expected if text not in page.text] == []
        order = [
            page.text.index(heading) for heading in ("Findings", "The chain of abstractions", "Q-learning chatters")
        ]
        assert order == sorted(order)


def test_html_is_self_contained_with_valid_anchors(report_outputs):
    page = parse_html(report_outputs["report.html"])
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    assert not page.values("src")
    assert {link for link in page.values("href") if link[1:] not in ids} == {"data:,"}
    assert set(re.findall(r"url\((.*?)\)", report_outputs["report.html"].decode())) <= {f"#{id}" for id in ids}
    assert page.tags["svg"] >= len(list_generated_results())


def test_proof_links_to_lemmas_and_laws(report_outputs):
    for page in parse_pages(report_outputs):
        assert {"#claim-lemma.residual", "#claim-law.maximum"} <= set(page.values("href"))


def test_proof_is_typeset_with_nested_scopes():
    proof = to_proof_record(prove_claim(CLAIMS["li.6.gadget"]))
    depths = [(len(step) - len(step.lstrip())) // 2 for step in proof.steps]
    files = render_report_files(
        build_report(Result(id="li.6.gadget", verdict=Verdict.PROVED, proof=proof)), CLAIMS, Figures()
    )
    [steps] = re.findall(r'<ol class="steps">.*?</ol>', files["report.html"].decode(), re.DOTALL)
    assert set(depths) == {0, 1}
    assert ParsedPage(steps).values("style") == [f"--depth:{depth}" for depth in depths]
    assert ParsedPage(steps).tags["math"] >= len(depths)
    assert not set(ParsedPage(steps).text) & set("\\_^")
    assert "\n".join(proof.steps) in files["report.md"].decode()


def test_html_typesets_all_formulas(report_outputs):
    formulas = re.findall(r"<math>.*?</math>", report_outputs["report.html"].decode())
    assert len(formulas) > 1000
    assert [formula for formula in formulas if "\\" in formula or "&amp;" in formula] == []


def test_markdown_image_references_match_written_files(report_outputs):
    page = parse_markdown(report_outputs["report.md"])
    assert set(map(unquote, page.values("src"))) == {path for path in report_outputs if path.endswith(".svg")}
    assert {link[1:] for link in page.values("href")} <= set(page.values("id"))
    for path in page.values("src"):
        assert ElementTree.fromstring(report_outputs[path]).tag.endswith("svg")


def test_report_bytes_are_identical_across_processes():
    code = (
        "from tests.report.test_writer import *; from hashlib import sha256\n"
        "results = samples.build_markup_result(), samples.build_proved_result(CLAIMS['li.2.model-qpi'])\n"
        "figures = build_figures(['li.2.model-qpi', 'abel.3.2.loss'])\n"
        "files = render_report_files(build_report(*results), CLAIMS, figures)\n"
        "print({path: sha256(content).hexdigest() for path, content in files.items()})"
    )
    root = samples.__file__.rsplit("tests", 1)[0]
    runs = [subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, check=True) for _ in range(2)]
    assert runs[0].stdout == runs[1].stdout
    assert b"loss.svg" in runs[0].stdout
    assert runs[0].stderr == b""


def test_report_escapes_user_names():
    result = samples.build_markup_result()
    result.notes, result.ok = [samples.PROSE], False
    report = build_report(result)
    files = render_report_files(report, CLAIMS, Figures())
    html, markdown = parse_pages(files)
    gallery = parse_markdown(render_gallery_files(report, CLAIMS)["README.md"])
    for page in (html, markdown, gallery):
        assert [name for name in [*ESCAPED_NAMES, ESCAPED_PROSE] if name not in page.text] == []
        assert not page.values("onerror")
        assert page.tags["script"] == (page is html)
        assert page.tags["em"] == 0
        assert "x" not in page.values("href")
    assert "premise </p><img src=x onerror=alert(1)>" in html.text  # within the mathematics
    labels = [text.text for text in ElementTree.fromstring(files["pictures/hostile.svg"]).findall(".//{*}text")]
    assert set(ESCAPED_NAMES) <= set(labels)
    assert ESCAPED_PROSE in ElementTree.fromstring(files["junit.xml"]).find(".//failure").text
    assert not any(re.search(b"[\x00-\x09\x0b-\x1f]", content) for content in files.values())


@pytest.mark.parametrize("start", ["- a", "1. a", "# a", "> a", "+ a", "===", "```", "    a"])
def test_markdown_escapes_block_markers_in_notes(start):
    result = Result(id="squares", verdict=Verdict.UNKNOWN, notes=[start])
    page, plain = (
        parse_markdown(render_report_files(build_report(each), CLAIMS, Figures())["report.md"])
        for each in (result, Result(id="squares", verdict=Verdict.UNKNOWN, notes=["a"]))
    )
    assert page.tags == plain.tags


@claim("inverse")
def claim_inverse(x: Number):
    return given(x <= 1, 101 * x != 1).then(1 / x <= 100)


def test_report_renders_edge_case_results():
    def build_witness_document(x):
        return to_witness(
            claim_inverse.id,
            claim_inverse.statement,
            next(Example([], {"x": x}).iter_instances(claim_inverse.statement)),
        )

    result = Result(
        id=claim_inverse.id,
        verdict=Verdict.UNKNOWN,
        undefined=NotableInstance("It divides by zero.", build_witness_document(ZERO)),
        tightest=NotableInstance("The best ratio is 99/100.", build_witness_document(mpq(1, 99))),
        premises=[PremiseCheck("x ≤ 1", None), PremiseCheck("x ≠ 1/101", build_witness_document(mpq(1, 101)))],
    )
    report = build_report(
        compare_with_expected(claim_inverse, result, None), samples.build_squares_result(), interrupted=True
    )
    files = render_report_files(report, CLAIMS | {claim_inverse.id: claim_inverse}, Figures())
    expected = ["interrupted", "2 did not pass", "divides by zero", "1/99", "101 > 100", "No counterexample was found"]
    for page in parse_pages(files):
        assert [text for text in [*expected, "1/2 > 1/4"] if text not in page.text] == []
    suite = ElementTree.fromstring(files["junit.xml"]).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "2", "1"]
    assert [len(suite.findall(path)) for path in ("testcase", ".//failure", ".//error")] == [3, 2, 1]


def test_hierarchy_edge_shows_actual_verdict():
    result = Result(id="li.2.model-qpi", verdict=Verdict.TESTED)
    svg = render_report_files(build_report(result), CLAIMS, build_figures([result.id]))["pictures/figures/chain.svg"]
    labels = Counter(text.text.strip() for text in ElementTree.fromstring(svg).findall(".//{*}text"))
    assert [labels[verdict] for verdict in ("tested", "not checked", "proved")] == [1, 9, 0]


def test_gallery_lists_each_witness_and_writes_no_json():
    files = render_gallery_files(
        build_report(*list_generated_results().values(), samples.build_proved_result(load_catalogue()[0])), CLAIMS
    )
    page = parse_markdown(files["README.md"])
    assert {link for link in page.values("href") if link[0] != "#"} == {f"{id}.json" for id in list_generated_results()}
    assert set(files) == {"README.md", *page.values("src")}


def test_figures_are_limited_to_catalogue_claims():
    assert build_figures([]) == Figures()
    figures = build_figures(["abel.3.3.size"])
    assert ([plot.name for plot in figures.plots], figures.chain, len(figures.papers)) == (["sizes"], [], 1)
    everything = build_figures(CLAIMS)
    links = [id for link in everything.chain for id in (link.implication, link.strictness)]
    assert {*links, *(id for plot in everything.plots for id in plot.claims)} <= set(CLAIMS)


def test_plotted_loss_exceeds_only_printed_bound():
    loss, printed, repaired = build_loss_plot().series
    assert loss.y == [2 * reward for reward in loss.x]
    assert printed.y == [16 * reward**2 for reward in loss.x]
    assert repaired.y == [16 * reward for reward in loss.x]


def test_plotted_sizes_attain_bound():
    tight, bound, random = build_size_plot().series
    assert tight.y == bound.y == [4, 8, 16, 32]
    assert all(ratio < 2**actions for actions, ratio in zip(random.x, random.y, strict=True))


@pytest.mark.parametrize("form", FORMATS)
def test_plot_is_deterministic_and_preserves_labels(form):
    series = [Series(name, [0, 1], [i, i]) for i, name in enumerate(["_hidden", *samples.NAMES])]
    plot = Plot(name="p", title="", caption="", x_label=r"$\bad$", y_label="<b>", series=series)
    drawn = render_plot(plot, form)
    assert drawn == render_plot(plot, form)
    if form == "svg":
        labels = {text.text for text in ElementTree.fromstring(drawn).findall(".//{*}text")}
        assert {"_hidden", r"$\bad$", "<b>", *ESCAPED_NAMES} <= labels
