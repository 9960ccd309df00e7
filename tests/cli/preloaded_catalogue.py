"""The fork server imports this module, so that it builds the catalogue's statements once for all commands."""

from verify.papers import load_catalogue
from verify.scheduling.claim_registry import ClaimRegistry

STATEMENTS = [claim.statement for claim in ClaimRegistry(load_catalogue).get_claims().values()]
