"""The true posterior, as users see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesgauge.draws import DrawsLike
from bayesgauge.references import predictions, supplied
from bayesgauge.references.fingerprint import Fingerprint
from bayesgauge.references.parts import Parts
from bayesgauge.support.display import Displayed, Section, posterior_table
from bayesgauge.support.outputs import Path, save
from bayesgauge.targets.density import HasOwnDensity
from bayesgauge_models.core.arguments import (
    Seed,
    Table,
    finite_array,
    one_of,
    read_only,
    resolve_seed,
)
from bayesgauge_models.core.capabilities import HasData, HasPyMCForm, pymc_form
from bayesgauge_models.core.distributions import Marginal
from bayesgauge_models.core.snapshot import Record

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Displayed):
    """A true posterior. Get one from ``bg.reference``, or supply your own.

    Attributes
    ----------
    names : list of str
    mean, sd : (parameters,)
        On each variable's own scale. A moment that does not exist, or that tails too heavy keep
        from being computed, is infinite or NaN; ``notes`` says so.
    cov : (parameters, parameters)
    error : float
        A bound on the error of every mean and sd, in posterior sds.
    log_evidence, log_evidence_error : float
        log Z and a bound on its error. NaN where there is no evidence; ``notes`` says why.
    method : str
    notes : tuple of str
    model
        The model as it was passed, or None.

    Examples
    --------
    >>> ref = bg.reference(bg.BetaBinomial(6, 9))
    >>> ref.names, round(ref.log_evidence, 4), ref.method
    (['p'], -2.3026, 'closed form (beta)')
    """

    mean: np.ndarray
    error: float
    log_evidence: float
    log_evidence_error: float
    method: str
    notes: tuple[str, ...]
    model: Any
    parts: Parts
    # What a file holds of a model that was code.
    record: Record | None = None
    fingerprint: Fingerprint | None = None

    @classmethod
    def of(cls, parts: Parts) -> Reference:
        """Return the reference that a strategy's findings make."""
        bounds = parts.errors.max(), parts.log_evidence, parts.log_evidence_error
        error, log_evidence, log_evidence_error = map(float, bounds)
        model = parts.model and parts.model.source
        return cls(
            read_only(parts.mean),
            error,
            log_evidence,
            log_evidence_error,
            parts.method,
            parts.notes,
            model,
            parts,
        )

    def with_parts(self, parts: Parts) -> Reference:
        """Return the reference of the same model that has these findings."""
        kept = {"model": self.model, "record": self.record, "fingerprint": self.fingerprint}
        return replace(Reference.of(parts), **kept)

    def stored_record(self) -> Record:
        """Return what a file holds of the model. A supplied reference has none to describe."""
        model = self.parts.model
        return model.record() if model else self.record or Record({"text": None}, {})

    def __reduce__(self) -> tuple[object, ...]:
        """Models and quantities are code, which only cloudpickle can take.

        A Bambi model holds all its caller's variables, so only its snapshot is pickled.
        """
        model = None if self.parts.model else self.model
        return _unpickled, (cloudpickle.dumps(self.parts), model, self.record, self.fingerprint)

    def save(self, path: Path) -> None:
        """Write a netCDF file, from which ``bg.load`` gives a reference that judges new fits.

        >>> bg.reference(bg.BetaBinomial(6, 9)).save("coin.nc")
        >>> bg.load("coin.nc").names
        ['p']
        """
        save(self, path)

    @staticmethod
    def from_moments(
        mean: ArrayLike | Mapping[str, ArrayLike],
        *,
        sd: ArrayLike | Mapping[str, ArrayLike] | None = None,
        cov: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        error: float = 0.0,
    ) -> Reference:
        """Return a reference of a known ``mean`` (parameters,) and either ``sd`` or ``cov``.

        ``mean`` and ``sd`` may be mappings from variable names to arrays. Whatever has labels is
        matched by them. ``error`` bounds the error of the means and sds, in posterior sds. Only
        moments are then checked, not tails. Draws that are too narrow never pass, but do not fail
        either: exact draws look the same if rare values hold much of the variance.

        >>> bg.Reference.from_moments({"a": 0.0, "b": [1, 2]}, sd={"a": 1, "b": [3, 3]}).names
        ['a', 'b[0]', 'b[1]']
        """
        return Reference.of(supplied.from_moments(mean, sd, cov, names, error))

    @staticmethod
    def from_draws(
        draws: DrawsLike, *, names: Sequence[str] | None = None, error: float = 0.0
    ) -> Reference:
        """Return a reference of trusted draws, in any form that ``check`` takes.

        ``names`` chooses among their variables, or names the parameters of a bare array. Their
        Monte Carlo error is estimated, and draws that mix too poorly for that are refused.
        ``error`` adds any bias you allow for, in sds.

        >>> trusted = np.random.default_rng(1).normal(size=(4, 10_000, 2))
        >>> bg.Reference.from_draws(trusted, names=["a", "b"]).error < 0.03
        True
        """
        return Reference.of(supplied.from_draws(draws, names, error))

    @property
    def names(self) -> list[str]:
        return list(self.parts.layout.names)

    @property
    def sd(self) -> np.ndarray:
        return self.parts.sd

    @cached_property
    def cov(self) -> np.ndarray:
        parts = self.parts
        if parts.cov is not None:
            return read_only(parts.cov)
        assert parts.sample is not None, "only a sampled reference goes without"
        return read_only(parts.sample().covariance(parts.sd))

    @property
    def table(self) -> pd.DataFrame:
        """Mean, sd and, where they are known, the ends of the central 95% interval."""
        columns = {"mean": self.mean, "sd": self.sd}
        if self.parts.marginal:
            columns["2.5%"], columns["97.5%"] = self.quantile([0.025, 0.975])
        return pd.DataFrame(columns, index=self.names)

    def marginal(self, name: str) -> Marginal:
        """Return the distribution of the parameter ``name``, with ``pdf``, ``cdf`` and ``ppf``.

        >>> float(bg.reference(bg.BetaBinomial(1, 2)).marginal("p").pdf(0.5).round(6))
        1.5
        """
        return self._marginals()(self.names.index(one_of("parameter", name, self.names)))

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """Return each parameter's quantiles at probabilities ``q``, as (*q.shape, parameters).

        >>> bg.reference(bg.BetaBinomial(1, 2)).quantile(0.5)
        array([0.5])
        """
        levels = finite_array("q", q)
        if np.any((levels < 0) | (levels > 1)):
            raise ValueError(f"q must be between 0 and 1; got {q!r}.")
        self._marginals()  # refuses if there are none
        return self.parts.quantiles(levels)

    def _marginals(self) -> Callable[[int], Marginal]:
        if self.parts.marginal is None:
            raise ValueError("A reference made of moments has no marginals or quantiles.")
        return self.parts.marginal

    def sample(self, draws: int = 2500, random_seed: Seed = None) -> xr.DataTree:
        """Return four chains of ``draws`` independent draws each, with the observed data.

        >>> bg.reference(bg.BetaBinomial(6, 9)).sample(100, random_seed=1).posterior["p"].shape
        (4, 100)
        """
        chains, draws = self.parts.layout.independent_shape(draws)
        theta = self.parts.draws(chains * draws, np.random.default_rng(resolve_seed(random_seed)))
        tree = self.parts.layout.to_tree(theta.reshape(chains, draws, -1))
        if observed := self._observed_data():
            tree["observed_data"] = observed
        return tree

    def _observed_data(self) -> xr.Dataset | None:
        import xarray as xr

        if not isinstance(model := self.parts.model, HasData):
            return self.record.groups.get("observed_data") if self.record else None
        is_declared = isinstance(model, HasOwnDensity) and isinstance(model, HasPyMCForm)
        declared = pymc_form(model).to_pymc() if is_declared else None
        observed = xr.Dataset()
        for name, values, *_ in model.observed():
            dims = declared.named_vars_to_dims.get(name, ()) if declared else ()
            labels = {dim: declared.coords.get(dim) for dim in dims} if declared else {}
            if len(dims) != values.ndim or None in dims:
                labels = dict.fromkeys(f"{name}_dim_{axis}" for axis in range(values.ndim))
            axes = zip(labels.items(), values.shape, strict=True)
            coords = [(dim, list(given) if given else np.arange(n)) for (dim, given), n in axes]
            observed[name.replace("/", "_")] = xr.DataArray(values, coords)
        return observed

    def predict(
        self, X_new: Table | None = None, prob: float = 0.95, noise: bool = True
    ) -> xr.Dataset:
        """Predict at ``X_new`` (rows, features), or at the fitted rows.

        Returns ``mean``, ``sd`` and the central ``prob`` interval ``lower`` to ``upper``, each
        (rows,). In regression they describe a new observation, or its mean if ``noise`` is false.
        In logistic regression they describe P(y = 1), and ``plug_in`` is its value at the MAP.
        A Bambi model takes a DataFrame, and a ``pm.Model`` a dict of values for its ``pm.Data``.

        >>> model = bg.LinearRegression([0, 1, 2], [1, 3, 5], noise_var=1, prior_var=100)
        >>> bg.reference(model).predict([1.0])["upper"].values.round(2)
        array([5.26])
        """
        return predictions.from_reference(self.parts, X_new, prob, noise)

    def _sections(self) -> list[Section]:
        notes = [f"Note: {note}" for note in self.notes]
        return [*describe(self), posterior_table(self.table), *notes]


def _unpickled(
    parts: bytes, model: object, record: Record | None, fingerprint: Fingerprint | None
) -> Reference:
    found = Reference.of(cloudpickle.loads(parts))
    return replace(found, model=model or found.model, record=record, fingerprint=fingerprint)


def describe(reference: Reference) -> list[str]:
    """Return a line each on the model and its prior, and last on how good the reference is."""
    accuracy = f"True posterior: {reference.method}, good to {reference.error:.1g} sd."
    if not np.isnan(reference.log_evidence):
        evidence = f"{reference.log_evidence:.6f} ± {reference.log_evidence_error:.1g}"
        accuracy += f" Log evidence {evidence}."
    model = reference.parts.model
    return [*(model.describe() if model else ()), accuracy]
