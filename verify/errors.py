"""The one family of exceptions."""


class VerifyError(Exception):
    """Anything that mdp-verify raises on purpose.

    Example:
        >>> issubclass(verify.InputError, verify.VerifyError)
        True
    """


class InputError(VerifyError):
    """The user's input or usage is wrong. The message names the place and the fix.

    Example:
        >>> try:
        ...     verify.sample_size(delta=2, eps=0.1)
        ... except verify.InputError as error:
        ...     print(error)
        delta must be above 0 and at most 1, not 2
    """


class NoValuesError(InputError):
    """At discount 1 the model has no finite, well-defined values."""


class LanguageError(InputError):
    """A claim is not a well-formed statement."""


_EXTRA_REQUIREMENTS = frozendict(cluster="'dask[distributed]'", cvc5="cvc5", gym="gymnasium", storm="stormpy")


def make_missing_extra_error(need: str, extra: str) -> InputError:
    """Return the error for an optional dependency that is not installed, with the command that installs it."""
    return InputError(f"{need}; install it with: pip install {_EXTRA_REQUIREMENTS[extra]}")


class ReplayError(VerifyError):
    """The witness or certificate is well-formed, but does not establish its verdict."""


class InternalError(VerifyError):
    """Two parts of mdp-verify disagree, so no verdict can be trusted."""
