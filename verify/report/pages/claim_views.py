"""The view models from which the HTML and Markdown templates render each claim."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from verify.core.evaluation.evaluate import Outcome, evaluate_statement
from verify.core.syntax.claims import Claim, Verdict
from verify.core.terms.statement import Statement
from verify.errors import VerifyError
from verify.logic.instances.explain import Reason, explain_formula
from verify.logic.instances.instance import Instance
from verify.report.render_cache import render_cached
from verify.report.text.tables import MAX_ROWS, ReportTable, build_instance_tables
from verify.report.text.verdict_text import FINDINGS, HOLDING, count_verdicts, describe_premise_check
from verify.run.figure_data import Figures
from verify.run.replay import read_instance, replay
from verify.run.results import ProofRecord, Report, Result
from verify.run.witness import Document
lazy from verify.report.figures.diagrams import Diagram, build_instance_diagram

_ID = re.compile(r"(\b[A-Za-z0-9]+(?:[._-]+[A-Za-z0-9]+)+)")  # a plain word is not taken for an id


@dataclass(frozen=True)
class WitnessView:
    """The explanation, diagram and tables of one instance."""

    reasons: Sequence[Reason] = ()
    diagram: Diagram | None = None
    tables: Sequence[ReportTable] = ()

    @staticmethod
    def from_instance(
        statement: Statement, instance: Instance, scale: int = 1, max_rows: int | None = MAX_ROWS
    ) -> WitnessView:
        """Build the view of `instance`. `scale` multiplies the size limit above which the MDP is not drawn."""
        computed = {
            symbol: instance[symbol] for symbol in statement.quantities if symbol.procedure and symbol in instance
        }
        instance = instance.copy_with_values(computed)  # so that the tables have only what the verdict uses
        is_defined = evaluate_statement(statement, instance) is not Outcome.UNDEFINED
        reasons = explain_formula(statement.conclusion, instance) if is_defined else []
        tables = build_instance_tables(statement, instance, reasons, max_rows)
        return WitnessView(reasons, build_instance_diagram(statement, instance, reasons, scale), tables)


@dataclass(frozen=True)
class AuxiliaryInstanceView:
    """An instance other than the claim's witness: undefined, tightest, or a witness without one premise."""

    title: str
    note: str
    folder: str  # of its picture
    exhibit: WitnessView | None


@dataclass(frozen=True)
class ClaimView:
    result: Result
    claims: Mapping[str, Claim]

    @property
    def claim(self) -> Claim | None:
        return self.claims.get(self.result.id)

    @property
    def finding(self) -> str:
        """The kind of error that the author of a refuted claim has recorded, or an empty string."""
        kind = self.claim and self.result.verdict is Verdict.REFUTED and self.claim.finding
        return FINDINGS[kind] if kind else ""

    @property
    def cause(self) -> str:
        return self.claim.cause if self.claim and self.result.verdict is Verdict.REFUTED else ""

    @cached_property
    def witness(self) -> WitnessView | None:
        return self._build_witness_view(self.result.witness)

    @cached_property
    def auxiliary_instances(self) -> list[AuxiliaryInstanceView]:
        return list(self._iterate_auxiliary_instances())

    def _iterate_auxiliary_instances(self) -> Iterator[AuxiliaryInstanceView]:
        if case := self.result.undefined:
            yield AuxiliaryInstanceView(
                "Where it is undefined", case.note, "undefined", self._build_witness_view(case.model)
            )
        if case := self.result.tightest:
            yield AuxiliaryInstanceView(
                "The tightest instance", case.note, "tightest", self._build_witness_view(case.model)
            )
        for number, check in enumerate(self.result.premises, start=1):
            title = f"Is the premise “{check.premise}” needed?"
            yield AuxiliaryInstanceView(
                title, describe_premise_check(check), f"premise-{number}", self._build_witness_view(check.witness)
            )

    def _build_witness_view(self, document: Document | None) -> WitnessView | None:
        if document is None:
            return None
        if claim := self.claim:
            return render_cached(
                lambda: WitnessView.from_instance(claim.statement, read_instance(document, claim.statement)),
                "witness",
                document,
                claim=claim,
            )
        try:
            replayed = replay(document, {})
        except VerifyError:  # it is no witness, or its statement uses a Python procedure, which only the claim has
            return WitnessView(self.result.reasons if document is self.result.witness else ())
        return WitnessView.from_instance(replayed.statement, replayed.instance)


@dataclass(frozen=True)
class ReportView:
    report: Report
    claims: Mapping[str, Claim]
    figures: Figures

    @cached_property
    def entries(self) -> dict[str, ClaimView]:
        return {result.id: ClaimView(result, self.claims) for result in self.report.claims}

    @property
    def unexpected_entries(self) -> list[ClaimView]:
        return [entry for entry in self.entries.values() if not entry.result.ok]

    @property
    def refutations(self) -> dict[str, list[ClaimView]]:
        """The expected refutations, grouped by kind of finding in order of severity."""
        return self.group_by_finding([id for id, entry in self.entries.items() if entry.result.ok])

    def group_by_finding(self, ids: Sequence[str]) -> dict[str, list[ClaimView]]:
        refuted = self.group_by_verdict(ids).get(Verdict.REFUTED, [])
        groups = {kind: [entry for entry in refuted if entry.finding == kind] for kind in [*FINDINGS.values(), ""]}
        return {kind or "refuted": entries for kind, entries in groups.items() if entries}

    @property
    def holding_claims(self) -> dict[Verdict, list[ClaimView]]:
        """The passing universal claims, grouped by verdict from strongest to weakest."""
        passing = [entry for entry in self.entries.values() if entry.result.ok]
        groups = {verdict: [entry for entry in passing if entry.result.verdict is verdict] for verdict in HOLDING}
        return {verdict: entries for verdict, entries in groups.items() if entries}

    def group_by_verdict(self, ids: Sequence[str]) -> dict[Verdict, list[ClaimView]]:
        entries = [self.entries[id] for id in ids if id in self.entries]
        verdicts = count_verdicts(entry.result for entry in entries)
        return {verdict: [entry for entry in entries if entry.result.verdict is verdict] for verdict in verdicts}

    @cached_property
    def lemmas(self) -> dict[str, Claim]:
        """The lemmas that the proofs cite and that have no entry of their own."""
        return self._select_cited_claims(id for proof in self._proofs for id in proof.lemmas)

    @cached_property
    def laws(self) -> dict[str, Claim]:
        return self._select_cited_claims(id for proof in self._proofs for id in proof.laws)

    @property
    def _proofs(self) -> list[ProofRecord]:
        return [result.proof for result in self.report.claims if result.proof]

    def _select_cited_claims(self, ids: Iterable[str]) -> dict[str, Claim]:
        return {id: self.claims[id] for id in sorted(ids) if id in self.claims and id not in self.entries}

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {result.id: result.verdict for result in self.report.claims}

    @property
    def size_columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.report.table_2 for column in row.computed))

    @property
    def settings(self) -> list[ReportTable]:
        budgets = {"seed": self.report.seed, **self.report.budgets}
        return [
            ReportTable(
                "Seed and budgets", ["setting", "value"], [[name, str(value)] for name, value in budgets.items()]
            ),
            ReportTable("Versions", ["package", "version"], list(map(list, self.report.versions.items()))),
        ]

    def list_commands(self, result: Result) -> list[str]:
        """Return the commands that decide the claim again and replay its evidence from the report directory."""
        replay = [
            f"{self.report.tool} replay {file}" for file in (result.witness_file, result.certificate_file) if file
        ]
        return [f"{self.report.command} {result.id}", *replay]

    def split_claim_references(self, text: str) -> list[tuple[str, bool]]:
        """Split `text` into parts, each paired with whether it is the id of a claim, lemma or law in this report."""
        stated = {*self.entries, *self.lemmas, *self.laws}
        return [(piece, i % 2 == 1 and piece in stated) for i, piece in enumerate(_ID.split(text))]
