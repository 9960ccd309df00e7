"""The HTML view of a compression, with the plot of blocks against loss."""

from collections.abc import Sequence
from dataclasses import replace

from verify.api.compress import Compression, TradeoffPoint
from verify.report.figures.plots import render_plot
from verify.report.pages.model_views import ModelView, PlotFigure, truncate_table
from verify.report.pages.templating import render_html
from verify.report.text.compression_text import build_block_table, describe_compression, list_compression_details
from verify.report.text.formatting import format_model_summary, format_readable
from verify.report.text.model_tables import ModelTable
from verify.run.figure_data import Plot, Series

_MAX_PLOTTED_LOSS = 10**300


def build_compression_view(result: Compression) -> ModelView:
    facts = [list(fact) for fact in list_compression_details(result)]
    tables = [ModelTable("Result", ["quantity", "value"], facts, len(facts)), build_block_table(result)]
    size, guarantee = describe_compression(result)
    notes = [f"{format_model_summary(result.mdp)}.", *result.mdp.notes]
    return ModelView(notes, list(map(truncate_table, tables)), f"{size}.", guarantee, "good")


def render_compression_page(name: str, result: Compression, tradeoff: Sequence[TradeoffPoint]) -> str:
    view = build_compression_view(result)
    rows = [[f"{point.size:,}", format_readable(point.loss, 12)] for point in tradeoff]
    table = truncate_table(ModelTable("Blocks against loss", ["blocks", "certified loss"], rows, len(rows)))
    parts = [view.parts[0], _draw_tradeoff(result, tradeoff), table, *view.parts[1:]]
    return render_html("sheet.html", title=f"Compression of {name}", sheet=replace(view, parts=parts))


def _draw_tradeoff(result: Compression, tradeoff: Sequence[TradeoffPoint]) -> PlotFigure:
    sizes = [float(point.size) for point in tradeoff]
    *losses, loss, budget = (
        float(min(number, _MAX_PLOTTED_LOSS))
        for number in (*(point.loss for point in tradeoff), result.loss.at_most, result.max_loss)
    )
    plot = Plot(
        name="blocks-against-loss",
        title="Blocks against loss",
        caption="The smallest abstractions found for several budgets, each with its certified loss.",
        x_label="certified loss" + " from the start" * result.start_only,
        y_label="blocks",
        series=[
            Series("other budgets", losses, sizes, "points"),
            Series("budget", [budget, budget], [0, max(*sizes, result.size)], "dashed"),
            Series("result", [loss], [result.size], "points"),
        ],
    )
    return PlotFigure(render_plot(plot).decode(), plot.caption)
