"""Why a strategy has no posterior. It returns its reason or, from deep in its work, raises it."""

import numpy as np

from bayesgauge.support.errors import UnreliableReferenceError


class Reason(UnreliableReferenceError):
    """The next strategy is tried. A reason with no words is that this one does not apply.

    ``leads`` are positions (points, size) at which it saw mass, for the next to start from.
    """

    def __init__(
        self, words: str = "", error: float = np.inf, leads: np.ndarray | None = None
    ) -> None:
        super().__init__(words, error)
        self.leads = leads

    @staticmethod
    def short_of(needed: float, error: float, method: str) -> "Reason":
        return Reason(
            f"The reference ({method}) reached an error of {error:.2g} posterior sds, and "
            f"{needed:.2g} is needed.",
            error,
        )


class Postponed(Reason):
    """It would be slow, so it is tried again only if all the others fail."""


class Final(Reason):
    """There is no posterior, or it has mass that the next strategy would miss without knowing."""
