"""Diagrams of an MDP with its blocks, of an instance of a statement, and of the hierarchy of abstraction types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from verify.core.syntax.claims import Verdict
from verify.core.terms.statement import Statement
from verify.core.terms.terms import FunctionSort
from verify.logic.instances.conversion import get_element_names, get_primary_mdp, to_mdp
from verify.logic.instances.explain import Reason
from verify.logic.instances.instance import Instance
from verify.logic.printing.render import to_text
from verify.mdp.model import Mdp
from verify.report.figures.graph_drawing import DiagramGraph, Edge, GraphDrawing, Node
from verify.report.figures.svg import Colour
from verify.report.text.formatting import SHORT_NUMBER_LENGTH, format_model_summary, format_readable
from verify.report.text.tables import find_referenced_elements, format_cell, list_policy_terms
from verify.run.figure_data import ImplicationLink

MAX_STATES = 24
MAX_TRANSITIONS = 120


@dataclass(frozen=True)
class Diagram:
    picture: GraphDrawing | None  # None if the model is too large, or Graphviz cannot lay it out
    caption: str


def is_drawable(mdp: Mdp, scale: int = 1) -> bool:
    if len(mdp.states) > MAX_STATES * scale:
        return False
    return sum(len(row) for choices in mdp.choices for _, row in choices.values()) <= MAX_TRANSITIONS * scale


def build_mdp_diagram(
    mdp: Mdp,
    *,
    marked: Collection[int] = (),
    marked_legend: str = "",
    followed: Collection[tuple[int, int]] = (),
    followed_legend: str = "",
    notes: Mapping[str, Sequence[str]] | None = None,
    scale: int = 1,
) -> Diagram:
    """Draw `mdp` with the `marked` states in red and the `followed` (state, action) pairs as thick edges.

    `marked_legend` and `followed_legend` explain those in the caption. `notes` adds one line per name to each state.
    `scale` multiplies the size limit above which nothing is drawn.
    """
    if not is_drawable(mdp, scale):
        return Diagram(None, f"{format_model_summary(mdp)}. Too large to draw.")
    graph = DiagramGraph(groups=_list_merged_blocks(mdp))
    merged = {state for _, members in graph.groups for state in members}
    for state, name in enumerate(mdp.states):
        lines = [name, *(f"{label} = {values[state]}".replace("= ≈", "≈") for label, values in (notes or {}).items())]
        weight = (
            [f"weight {format_readable(mdp.weights[state], SHORT_NUMBER_LENGTH)}"]
            if mdp.weights and state in merged
            else []
        )
        graph.nodes.append(Node([*lines, *weight], state in marked))
    for state in range(len(mdp.states)):
        _add_choices(graph, mdp, state, followed)
    if (drawing := graph.draw_graph()) is None:
        return Diagram(None, f"{format_model_summary(mdp)}. Graphviz could not lay it out.")
    legend = {
        f"{format_model_summary(mdp)}. An arrow gives its action and {'cost' if mdp.costs else 'reward'}.": True,
        "Dashed arrows give probabilities.": any(build_edge.dashed for build_edge in graph.edges),
        "A shaded box is a block of merged states.": drawing.graph.groups,
        f"Thick arrows follow {followed_legend}.": followed,
        f"A red state is {marked_legend}.": marked,
    }
    return Diagram(drawing, " ".join(filter(legend.get, legend)))


def _list_merged_blocks(mdp: Mdp) -> list[tuple[str, list[int]]]:
    members: dict[int, list[int]] = {}
    for state, block in enumerate(() if mdp.blocks is None else mdp.blocks):
        members.setdefault(int(block), []).append(state)
    return [(f"block b{block}", states) for block, states in members.items() if len(states) > 1]


def _add_choices(graph: DiagramGraph, mdp: Mdp, state: int, followed: Collection[tuple[int, int]]) -> None:
    """Add the edges of `state`. Actions with equal transitions share an edge; on a self-loop, ▸ marks followed ones."""
    equivalent_actions: dict[tuple[object, ...], list[int]] = {}
    for action, (_, row) in mdp.choices[state].items():
        is_loop = [target for target, _ in row] == [state]
        equivalent_actions.setdefault((*map(tuple, row), is_loop or (state, action) in followed), []).append(action)
    for actions in equivalent_actions.values():
        row, chosen = mdp.choices[state][actions[0]][1], [(state, action) in followed for action in actions]
        is_followed = any(chosen)
        colour = (Colour.RED if graph.nodes[state].marked else Colour.BLUE) if is_followed else Colour.MUTED
        rewards = (mdp.choices[state][action][0] * (-1 if mdp.costs else 1) for action in actions)
        lines = [
            f"{mdp.actions[a]}: {format_readable(r, SHORT_NUMBER_LENGTH)}"
            for a, r in zip(actions, rewards, strict=True)
        ]
        if not all(chosen):
            lines = ["▸ " * is_chosen + line for is_chosen, line in zip(chosen, lines, strict=True)]
        if len(row) == 1:
            graph.edges.append(Edge(state, row[0][0], lines, colour, is_followed))
            continue
        branch_node = len(graph.nodes)
        graph.nodes.append(Node([]))
        for _, members in graph.groups:  # a branch node outside its state's cluster causes long edges
            members.extend([branch_node] if state in members else [])
        graph.edges.append(Edge(state, branch_node, lines, colour, is_followed, head=False))
        graph.edges.extend(
            Edge(branch_node, t, [format_readable(p, SHORT_NUMBER_LENGTH)], colour, dashed=True) for t, p in row
        )


def build_instance_diagram(
    statement: Statement, instance: Instance, reasons: Sequence[Reason], scale: int = 1
) -> Diagram | None:
    """Draw the statement's primary MDP, if any, marking the states at which `reasons` decide the conclusion."""
    if (primary_mdp := get_primary_mdp(statement)) is None:
        return None
    mdp = to_mdp(statement, instance)
    named_states = {name for reason in reasons for name in find_referenced_elements(statement, instance, reason)[0]}
    marked = {state for state, name in enumerate(mdp.states) if name in named_states}
    policy = next(
        (p for p in list_policy_terms(statement) if p.sort is FunctionSort(primary_mdp.states, primary_mdp.actions)),
        None,
    )
    followed = set(enumerate(instance.evaluate_term(policy))) if policy else set()
    notes = {
        symbol.name: [format_cell(instance, symbol.sort, value, SHORT_NUMBER_LENGTH) for value in instance[symbol]]
        for symbol in statement.symbols
        if [param.sort for param in symbol.params] == [primary_mdp.states]
        and isinstance(instance[symbol], list)
        and (symbol.is_recursive or (symbol.is_variable and symbol is not primary_mdp.partition))
    }
    marked_legend = f"where the conclusion {'holds' if statement.existential else 'fails'}"
    followed_legend = to_text(policy) if policy else ""
    diagram = build_mdp_diagram(
        mdp,
        marked=marked,
        marked_legend=marked_legend,
        followed=followed,
        followed_legend=followed_legend,
        notes=notes,
        scale=scale,
    )
    return (
        Diagram(diagram.picture, f"In {get_element_names(instance, primary_mdp.tasks)[0]}: {diagram.caption}")
        if primary_mdp.tasks
        else diagram
    )


def build_implication_graph(
    chain: Sequence[ImplicationLink], verdicts: Mapping[str, Verdict], anchors: Mapping[str, str]
) -> DiagramGraph:
    """Return a graph with a solid edge per implication and a dashed edge per counterexample to its converse."""
    kinds = list(dict.fromkeys(kind for link in chain for kind in (link.finer, link.coarser)))
    graph = DiagramGraph([Node([kind]) for kind in kinds])

    def build_edge(source: str, target: str, id: str, *, converse: bool) -> Edge:
        verdict = verdicts.get(id)
        is_decided = verdict is (Verdict.WITNESSED if converse else Verdict.PROVED)
        colour = (
            (Colour.BLUE if converse else Colour.GREEN) if is_decided else Colour.AMBER if verdict else Colour.MUTED
        )
        lines = ["converse fails:" if converse else "implies:", verdict or "not checked"]
        endpoints = kinds.index(source), kinds.index(target)
        return Edge(
            *endpoints, lines, colour, thick=not converse, dashed=converse, head=not converse, link=anchors.get(id, "")
        )

    for link in chain:
        graph.edges.append(build_edge(link.finer, link.coarser, link.implication, converse=False))
        graph.edges.append(build_edge(link.coarser, link.finer, link.strictness, converse=True))
    return graph
