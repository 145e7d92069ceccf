"""How a comparison changes with the width of the prior."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgauge.references.compute import compute_parts
from bayesgauge.references.parts import Request
from bayesgauge.support.display import Displayed, Section
from bayesgauge.support.errors import UnreliableReferenceError
from bayesgauge_models.core.arguments import positive
from bayesgauge_models.regression import Regression

DEFAULT_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_REQUEST = Request(accuracy=0.005, needs_moments=False)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Displayed):
    """``log_evidence`` is (scales, models). ``flips`` has a row wherever the winner changes.

    A scale multiplies every weight's prior sd, so 1 is the prior as given. Where a reference
    cannot be trusted, the evidence is NaN and there is no winner.
    """

    log_evidence: pd.DataFrame
    flips: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """The log evidences, with the best model at each scale."""
        return self.log_evidence.assign(best=_winners(self.log_evidence))

    def _sections(self) -> list[Section]:
        lines = [
            f"The winner changes from {before!r} to {after!r} at {scale:.3g} times the prior sd."
            for scale, before, after in self.flips.itertuples(index=False)
        ]
        shown = self.log_evidence.map("{:.3f}".format).assign(best=_winners(self.log_evidence))
        heading = "Log evidence with every weight's prior sd multiplied by a scale:"
        return [heading, shown, *(lines or ["The winner is the same at every scale."])]


def over_prior_scales(
    models: Mapping[Hashable, Regression], scales: Iterable[float]
) -> Sensitivity:
    from scipy.optimize import brentq

    if not all(isinstance(model, Regression) for model in models.values()):
        raise ValueError("Sensitivity rescales the prior on weights, so it needs regressions.")
    ordered = sorted({positive("Each scale", scale) for scale in scales})

    def evidence(name: Hashable, scale: float) -> float:
        try:
            model = models[name].with_prior(models[name].prior.widened(scale))
            return compute_parts(model, _REQUEST).log_evidence
        except UnreliableReferenceError:
            return np.nan

    table = pd.DataFrame(
        [[evidence(name, scale) for name in models] for scale in ordered],
        index=pd.Index(ordered, name="scale"),
        columns=list(models),
    )
    flips = []
    for (low, before), (high, after) in itertools.pairwise(_winners(table).dropna().items()):
        if before != after:

            def gap(log_scale: float, pair: tuple[Hashable, ...] = (before, after)) -> float:
                return evidence(pair[0], np.exp(log_scale)) - evidence(pair[1], np.exp(log_scale))

            flips.append((np.exp(brentq(gap, np.log(low), np.log(high), xtol=1e-3)), before, after))
    return Sensitivity(table, pd.DataFrame(flips, columns=["scale", "from", "to"]))


def _winners(table: pd.DataFrame) -> pd.Series:
    names = list(table.columns)
    best = [None if np.isnan(row).any() else names[row.argmax()] for row in table.to_numpy()]
    return pd.Series(best, index=table.index, dtype=object)
