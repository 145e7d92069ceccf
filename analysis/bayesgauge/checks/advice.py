"""What may explain why some draws did not pass, given the cause of their verdict."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from bayesgauge.checks import obstacles, sentences
from bayesgauge.checks.ruling import Cause, Ruling
from bayesgauge.draws import Draws
from bayesgauge.references.parts import Parts
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.regression import Regression

# An error this large, in true sds, is more often another model than a fault in a sampler.
_FAR_OFF = 0.5
_MOSTLY_COPIES = 0.5  # what the draws are worth, as a share of their number


def advise(
    ruling: Ruling,
    table: pd.DataFrame,
    draws: Draws,
    truth: Parts,
    *,
    is_of_this_model: bool,
    has_predictions: bool,
) -> Iterator[str]:
    if ruling.verdict == "pass" or ruling.cause is Cause.HEAVY_WEIGHTS:
        return
    approximation, model = _approximation(draws), truth.model
    if missed := obstacles.missed_end(draws, truth):
        side, sentence = missed
        yield sentence
        if side == "small" and not approximation and model and model.centred_variables:
            yield sentences.NON_CENTRED.format(names=listed(model.centred_variables))
    if ruling.verdict == "inconclusive":
        if draws.has_copies and draws.independent_count < _MOSTLY_COPIES * draws.count:
            yield sentences.COPIES
        yield from sentences.far_off_means(table, _FAR_OFF)
        return
    is_healthy = ruling.cause is not Cause.POOR_MIXING and not draws.divergences
    if approximation:
        yield approximation
        if isinstance(model, Regression) and not has_predictions:
            yield sentences.PREDICTIONS_MAY_DO
    elif is_healthy and not (is_of_this_model or missed) and table["error"].abs().max() >= _FAR_OFF:
        yield sentences.ANOTHER_MODEL
    if unread := _unread(draws, truth):
        yield sentences.UNREAD.format(names=listed(unread))


def _approximation(draws: Draws) -> str | None:
    """Blame the method, if the draws say that it is an approximation."""
    if "covariance" in draws.tree.children.get("fit", ()):
        return sentences.AFTER_LAPLACE
    name = draws.attrs.get("approximation")
    return sentences.AFTER_APPROXIMATION.format(name=name) if name else None


def _unread(draws: Draws, truth: Parts) -> list[str]:
    """Name what has one number for each draw and is no variable of the model."""
    posterior = draws.tree.children.get("posterior", draws.tree)
    known = {*truth.layout.names, *truth.layout.columns, *truth.variables_of_model}
    known |= {draws.name_of_weights or ""}
    scalars = (str(name) for name, values in posterior.data_vars.items() if values.ndim == 2)
    return [name for name in scalars if name not in known and not name.endswith("__")]
