"""The certificates and witnesses of an earlier run. Each is replayed before it is used, and ignored if that fails."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from verify.core.syntax.claims import Claim
from verify.errors import InputError, ReplayError
from verify.formats.json_text import parse_json
from verify.logic.instances.instance import Instance
from verify.run.certificates.schema import CERTIFICATE_SUFFIX, MAX_CERTIFICATE_BYTES
from verify.run.evidence import NOT_SHRUNK_NOTE
from verify.run.replay import replay
lazy from verify.run.certificates.certificate import ReplayedCertificate, replay_certificate


@dataclass(frozen=True)
class StoredEvidence:
    """File contents by claim id."""

    certificates: Mapping[str, bytes] = field(default_factory=dict)
    witnesses: Mapping[str, bytes] = field(default_factory=dict)

    @staticmethod
    def from_directory(directory: Path, claim: Claim) -> StoredEvidence:
        """Read the files of `claim`, and the certificates of the lemmas in its transitive `needs`."""
        certificates = _read_files(directory, _iter_required_ids(claim), CERTIFICATE_SUFFIX)
        return StoredEvidence(certificates, _read_files(directory, [claim.id], ".json"))

    def replay_certificate(self, claim: Claim, lemmas: Iterable[Claim]) -> ReplayedCertificate | None:
        if claim.id in self.certificates:
            with suppress(ReplayError, InputError):
                claims = {known.id: known for known in (*lemmas, claim)}
                replayed = replay_certificate(self.certificates[claim.id], claims)
                return replayed if replayed.claim_id == claim.id else None
        return None

    def replay_witness(self, claim: Claim) -> Instance | None:
        """Return the stored witness of `claim`, unless a timeout interrupted its shrinking."""
        if claim.id in self.witnesses:
            with suppress(ReplayError, InputError):
                document = parse_json(self.witnesses[claim.id])
                replayed = replay(document, {claim.id: claim})
                if replayed.known and not str(document.get("note")).endswith(NOT_SHRUNK_NOTE):
                    return replayed.instance
        return None


def _iter_required_ids(claim: Claim) -> Iterator[str]:
    yield claim.id
    for lemma in claim.needs:
        yield from _iter_required_ids(lemma)


def _read_files(directory: Path, claim_ids: Iterable[str], suffix: str) -> dict[str, bytes]:
    contents = {}
    for claim_id in claim_ids:
        with suppress(OSError), (directory / f"{claim_id}{suffix}").open("rb") as stream:
            contents[claim_id] = stream.read(MAX_CERTIFICATE_BYTES + 1)
    return contents
