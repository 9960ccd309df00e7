"""Assemble the files of a report."""

from collections.abc import Mapping
from functools import partial

from verify.core.proof.laws import LAWS
from verify.core.syntax.claims import Claim
from verify.report.figures.plots import render_plot
from verify.report.junit import render_junit_xml
from verify.report.pages.claim_views import ReportView
from verify.report.pages.templating import ImageFiles, format_anchor, render_html, render_markdown
from verify.report.render_cache import render_cached
from verify.run.figure_data import Figures
from verify.run.results import Report
lazy from verify.report.figures.diagrams import build_implication_graph


def render_report_files(report: Report, claims: Mapping[str, Claim], figures: Figures) -> dict[str, bytes]:
    """Return the content of report.html (self-contained), report.md with its images and junit.xml, by relative path."""
    report_view = ReportView(report, {**{law.id: law for law in LAWS}, **claims}, figures)
    anchors = {id: f"#{format_anchor(id)}" for id in report_view.entries}
    context = {
        "contents": report_view,
        "chain": build_implication_graph(figures.chain, report_view.verdicts, anchors) if figures.chain else None,
        "plots": [(plot, render_cached(partial(render_plot, plot), "plot", plot).decode()) for plot in figures.plots],
    }
    images = ImageFiles()
    return {
        "report.html": render_html("report.html", **context).encode(),
        "report.md": render_markdown("report.md", add_image=images.add_image, **context).encode(),
        "junit.xml": render_junit_xml(report, claims),
        **images,
    }
