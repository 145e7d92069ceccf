"""Small PyMC models whose posteriors are known independently of PyMC and of bayesgauge."""

from . import constrained, gaussian, shapes
from .case import Case
from .refused import REFUSED

__all__ = ["REFUSED", "ZOO", "Case"]

ZOO: dict[str, Case] = gaussian.CASES | constrained.CASES | shapes.CASES
