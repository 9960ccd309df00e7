"""The certificate file. `docs/checking.md` specifies the format, which every later release must read."""

from hashlib import sha256
from typing import Annotated, Any

import msgspec

from verify.errors import InputError, ReplayError
from verify.prove.stored.nodes import StoredOutlineStep, StoredTheorem

CERTIFICATE_SUFFIX = ".proof"
CERTIFICATE_VERSION = 1
MAX_CERTIFICATE_BYTES = 32 * 2**20
MAX_THEOREM_COUNT = 1_000


class Certificate(msgspec.Struct, forbid_unknown_fields=True):
    certificate: int  # the format version
    claim: str
    automatic: bool
    outline: list[StoredOutlineStep]
    instance: dict[str, Any]  # satisfies the premises; a witness document without its claim and statement
    theorems: Annotated[list[StoredTheorem], msgspec.Meta(min_length=1, max_length=MAX_THEOREM_COUNT)]
    sha256: str = ""


class _Header(msgspec.Struct):
    certificate: int


def serialize_certificate(certificate: Certificate) -> bytes:
    """Return `certificate` as JSON with its checksum, with one line per key and per theorem."""
    members = {key: msgspec.json.encode(value) for key, value in msgspec.structs.asdict(certificate).items()}
    members["theorems"] = b"[\n%s]" % b",\n".join(map(msgspec.json.encode, certificate.theorems))
    members["sha256"] = msgspec.json.encode(_compute_checksum(certificate))
    return b"{%s}\n" % b",\n".join(b'"%s":%s' % (key.encode(), value) for key, value in members.items())


def parse_certificate(content: bytes) -> Certificate:
    """Raise InputError if `content` is malformed, and ReplayError if it does not match its checksum."""
    if len(content) > MAX_CERTIFICATE_BYTES:
        raise InputError(f"a certificate may have at most {MAX_CERTIFICATE_BYTES:,} bytes")
    try:
        if (version := msgspec.json.decode(content, type=_Header).certificate) != CERTIFICATE_VERSION:
            raise InputError(f"this release reads certificates of format {CERTIFICATE_VERSION}, not {version}")
        certificate = msgspec.json.decode(content, type=Certificate)
        checksum = _compute_checksum(certificate)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"this is not a certificate: {error}") from None
    if certificate.sha256 != checksum:
        raise ReplayError("its content does not match its sha256, so it was modified after it was written")
    return certificate


def _compute_checksum(certificate: Certificate) -> str:
    """The checksum detects edits, also to the outline. No verdict depends on it, as anyone can recompute it."""
    return sha256(msgspec.json.encode(msgspec.structs.replace(certificate, sha256=""))).hexdigest()
