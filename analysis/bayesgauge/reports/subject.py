"""What a plot is of: a true posterior, and any draws to set against it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayesgauge.checks.result import Check
from bayesgauge.checks.validation import Validation
from bayesgauge.draws import DrawsLike, read_draws
from bayesgauge.references.compute import as_reference
from bayesgauge.references.reference import Reference
from bayesgauge.targets.adapters import AnyModel
from bayesgauge_models.core.arguments import one_of
from bayesgauge_models.regression import Regression

type Judged = Check | Validation
type Source = AnyModel | Reference | Judged
type Overlay = DrawsLike | dict[str, DrawsLike] | None
type Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Subject:
    reference: Reference
    draws: dict[str, np.ndarray]  # each method's, as (draws, parameters)
    fits: dict[str, xr.Dataset]  # the group "fit" of the methods that have a Gaussian there
    are_of_prior: bool  # whether there are draws, and all are from the prior

    @classmethod
    def of(cls, source: Source, draws: Overlay) -> Subject:
        """Without ``draws``, they are those of a check or validation."""
        reference = reference_of(source)
        given: dict[str, DrawsLike] = {}
        if draws is not None:
            given = draws if type(draws) is dict else {"draws": draws}
        elif isinstance(source, Check | Validation):
            given = {n: c.draws for n, c in checks_of(source).items() if c.draws is not None}
        flat, fits, of_prior = {}, {}, []
        for name, tree in given.items():
            read = read_draws(tree, reference.parts.layout, reference.parts.variables_of_model)
            if np.isfinite(read.flat).all():
                flat[name] = read.resampled()
            of_prior.append(read.are_of_prior)
            if "covariance" in read.tree.children.get("fit", ()):
                fits[name] = read.tree["fit"].to_dataset()
        return cls(reference, flat, fits, bool(of_prior) and all(of_prior))


def reference_of(source: Source) -> Reference:
    return source.reference if isinstance(source, Check | Validation) else as_reference(source)


def checks_of(result: Judged) -> Mapping[str, Check]:
    return {"draws": result} if isinstance(result, Check) else result


def regression_of(reference: Reference) -> Regression | None:
    model = reference.parts.model
    return model if isinstance(model, Regression) and reference.parts.is_of_whole_model else None


def indices_of(reference: Reference, names: Names) -> list[int]:
    """Return where the parameters to be drawn are. By default they are the first two."""
    if names is None:
        names = reference.names[:2]
    chosen = [names] if isinstance(names, str) else dict.fromkeys(names)
    return [reference.names.index(one_of("parameter", name, reference.names)) for name in chosen]


def spaced(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).astype(int)]
