"""A labelled graph, as DOT, as SVG and as TikZ. Graphviz lays out all three."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from verify.logic.printing.latex import escape_latex_text
from verify.report.figures.graphviz import compute_layout
from verify.report.figures.svg import Colour
from verify.report.render_cache import render_cached
from verify.report.text.formatting import escape_control_characters

MAX_LABEL_LENGTH = 48
_TALL_LAYOUT_HEIGHT = 250  # points
_CLUSTER_ATTRIBUTES = (
    f'labeljust=l style="rounded,filled" color="{Colour.RULE}" fillcolor="{Colour.WASH}" fontcolor="{Colour.MUTED}"'
)


@dataclass(frozen=True)
class Node:
    lines: list[str]  # a node with no lines is drawn as a point
    marked: bool = False


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    lines: list[str]
    colour: Colour = Colour.MUTED
    thick: bool = False
    dashed: bool = False
    head: bool = True
    link: str = ""


@dataclass(frozen=True)
class DiagramGraph:
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    groups: list[tuple[str, list[int]]] = field(default_factory=list)  # a label and the nodes in its box

    def draw_graph(self) -> GraphDrawing | None:
        """Lay the graph out left to right, or top to bottom if that is too tall, as with states that only self-loop."""
        horizontal = self.draw_in_direction("LR")
        return (
            (self.draw_in_direction("TB") or horizontal)
            if horizontal and horizontal.is_over_height_limit
            else horizontal
        )

    def draw_in_direction(self, direction: str) -> GraphDrawing | None:
        for graph, settings in self._generate_layout_attempts():
            dot = graph._to_dot(f"rankdir={direction} {settings} nslimit=10")
            if layout := render_cached(partial(compute_layout, dot), "layout", dot):
                return GraphDrawing(graph, dot, *layout)
        return None

    def _generate_layout_attempts(self) -> Iterator[tuple[DiagramGraph, str]]:
        """Yield layouts to try. Graphviz can fail on clusters, so the last one labels each node with its group."""
        if self.groups:
            yield from ((self, "newrank=false"), (self, "newrank=true"))
        labels = {member: [label] for label, members in self.groups for member in members if self.nodes[member].lines}
        nodes = [replace(node, lines=[*node.lines, *labels.get(i, ())]) for i, node in enumerate(self.nodes)]
        yield DiagramGraph(nodes, self.edges), "packmode=array_i pack=12"

    def _to_dot(self, settings: str) -> str:
        # Written as text: pygraphviz would take a label such as <b> for HTML.
        font = 'fontname="Helvetica,Arial,sans-serif"'
        lines = [
            f'graph [{settings} bgcolor="{Colour.PAPER}" pad=0.08 nodesep=0.3 ranksep=0.3 {font} fontsize=10]',
            f'node [shape=box style="rounded,filled" width=0.5 height=0.4 margin="0.12,0.06" {font} fontsize=11]',
            f"edge [arrowsize=0.7 {font} fontsize=10]",
            *(f"n{i} [{_format_node_attributes(node)}]" for i, node in enumerate(self.nodes)),
        ]
        for i, (label, members) in enumerate(self.groups):
            member_ids = " ".join(f"n{member}" for member in members)
            lines.append(
                f"subgraph cluster_{i} {{ graph [label={_quote_label([label])} {_CLUSTER_ATTRIBUTES}] {member_ids} }}"
            )
        lines += [
            f"n{a.source} -> n{a.target} [id=arrow{i} {_format_edge_attributes(a)}]" for i, a in enumerate(self.edges)
        ]
        return "digraph mdp {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


@dataclass(frozen=True)
class GraphDrawing:
    graph: DiagramGraph
    dot: str
    svg: str
    layout: dict[str, Any]

    @property
    def is_over_height_limit(self) -> bool:
        _, _, width, height = map(float, self.layout["bb"].split(","))
        return height > max(1.5 * width, _TALL_LAYOUT_HEIGHT)

    def to_tikz(self) -> str:
        positions = {item["name"]: item for item in self.layout["objects"]}
        lines = []
        for i, (label, _) in enumerate(self.graph.groups):
            left, bottom, right, top = positions[f"cluster_{i}"]["bb"].split(",")
            lines.append(
                rf"\filldraw[black!25, fill=black!5, rounded corners] ({left},{bottom}) rectangle ({right},{top});"
            )
            lines.append(rf"\node at ({positions[f'cluster_{i}']['lp']}) {_format_multiline_label([label])};")
        lines += [_format_tikz_node(node, positions[f"n{i}"]) for i, node in enumerate(self.graph.nodes)]
        routes = {edge["id"]: edge for edge in self.layout["edges"]}
        lines += [_format_tikz_edge(arrow, routes[f"arrow{i}"]) for i, arrow in enumerate(self.graph.edges)]
        options = r"x=0.85pt, y=0.85pt, >=stealth, font=\footnotesize, every node/.style={align=center, inner sep=0pt}"
        return "\n".join([rf"\begin{{tikzpicture}}[{options}]", *(f"  {line}" for line in lines), r"\end{tikzpicture}"])


def _truncate_label(line: str) -> str:
    line = escape_control_characters(line)
    return line if len(line) <= MAX_LABEL_LENGTH else f"{line[: MAX_LABEL_LENGTH - 13]}...{line[-10:]}"


def _quote_label(lines: list[str]) -> str:
    escaped = (_truncate_label(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _format_node_attributes(node: Node) -> str:
    if not node.lines:
        return f'shape=point width=0.06 height=0.06 color="{Colour.MUTED}" fillcolor="{Colour.MUTED}"'
    outline, fill, width = (Colour.RED, Colour.BLUSH, 2.2) if node.marked else (Colour.INK, Colour.PAPER, 1)
    return (
        f'label={_quote_label(node.lines)} color="{outline}" fillcolor="{fill}" '
        f'fontcolor="{Colour.INK}" penwidth={width}'
    )


def _format_edge_attributes(arrow: Edge) -> str:
    font_colour = Colour.INK if arrow.colour is Colour.MUTED else arrow.colour
    options = {
        "penwidth=2.2": arrow.thick,
        "style=dashed": arrow.dashed,
        "arrowhead=none": not arrow.head,
        f'href="{arrow.link}"': arrow.link,
    }
    label = _quote_label([f" {line} " for line in arrow.lines])  # the spaces keep it clear of the lines
    return " ".join([f'label={label} color="{arrow.colour}" fontcolor="{font_colour}"', *filter(options.get, options)])


def _format_multiline_label(lines: list[str]) -> str:
    return "{" + r" \\ ".join("{" + escape_latex_text(_truncate_label(line)) + "}" for line in lines) + "}"


def _format_tikz_node(node: Node, positions: dict[str, Any]) -> str:
    if not node.lines:
        return rf"\fill ({positions['pos']}) circle (2);"
    width, height = (f"{float(positions[side]) * 72 * 0.85:.0f}pt" for side in ("width", "height"))
    style = "draw=red!70!black, very thick, fill=red!8" if node.marked else "draw, fill=white"
    size = f"minimum width={width}, minimum height={height}"
    return rf"\node[{style}, rounded corners, {size}] at ({positions['pos']}) {_format_multiline_label(node.lines)};"


def _format_tikz_edge(arrow: Edge, route: dict[str, Any]) -> str:
    """Return one edge in TikZ. `route["pos"]` has the tip as "e,x,y", a start point, and three points per segment."""
    points = route["pos"].split()
    tip = f" -- ({points.pop(0).removeprefix('e,')})" if arrow.head else ""
    segments = zip(points[1::3], points[2::3], points[3::3], strict=True)
    path = f"({points[0]})" + "".join(
        f" .. controls ({first_control}) and ({second_control}) .. ({end})"
        for first_control, second_control, end in segments
    )
    options = {"->": arrow.head, "very thick": arrow.thick, "dashed": arrow.dashed}
    options["red!70!black"] = arrow.colour is Colour.RED
    label = rf" \node at ({route['lp']}) {_format_multiline_label(arrow.lines)};" if arrow.lines else ""
    return rf"\draw[{', '.join(filter(options.get, options))}] {path}{tip};{label}"
