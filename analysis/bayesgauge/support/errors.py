"""The errors and warnings that callers may want to catch."""


class UnreliableReferenceError(ValueError):
    """The true posterior could not be computed to an error that can be trusted.

    ``error`` is what was reached, in posterior sds: infinite if no bound could be given.

    >>> try:
    ...     bg.reference(bg.BetaBinomial(6, 9), accuracy=1e-30)
    ... except bg.UnreliableReferenceError as refusal:
    ...     print(refusal.error < 1e-12)
    True
    """

    def __init__(self, message: str, error: float = float("inf")) -> None:
        super().__init__(message)
        self.error = error


class ConvergenceError(ValueError):
    """The optimiser found no point that is a proper peak of the density.

    >>> import pymc as pm
    >>> with pm.Model() as flat:
    ...     x = pm.Flat("x")
    >>> try:
    ...     bg.laplace(flat)
    ... except bg.ConvergenceError:
    ...     print("no peak")
    no peak
    """


class PriorWarning(UserWarning):
    """The prior keeps the model from fitting the data.

    >>> import warnings
    >>> warnings.simplefilter("ignore", bg.PriorWarning)  # if that is what you intend
    """
