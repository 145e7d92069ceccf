"""The true posterior, as users see it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgauge import predictions
from bayesgauge.display import Displayed, Section, posterior_table
from bayesgauge.numerics.sample import WeightedSample
from bayesgauge_models.arguments import Seed, finite_array, one_of, read_only, resolve_seed
from bayesgauge_models.base import Marginal, Model
from bayesgauge_models.layout import Layout
from bayesgauge_models.regression import Regression

if TYPE_CHECKING:
    import xarray as xr

    from bayesgauge_models.affine import Affine

# A Monte Carlo bound is stated at no fewer standard errors than this.
STANDARD_ERRORS_IN_A_BOUND = 3.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reference(Displayed, ABC):
    """A true posterior. Get one from ``bg.reference``, or supply your own.

    Attributes
    ----------
    names : list of str
    mean, sd : (parameters,)
        On each variable's own scale. A moment that does not exist is infinite.
    cov : (parameters, parameters)
    error : float
        A bound on the error of every mean and sd, in posterior sds.
    log_evidence, log_evidence_error : float
        log Z and a bound on its error. NaN where there is no evidence; ``notes`` says why.
    method : str
    notes : tuple of str

    Examples
    --------
    >>> ref = bg.reference(bg.BetaBinomial(6, 9))
    >>> ref.names, round(ref.log_evidence, 4), ref.method
    (['p'], -2.3026, 'closed form (beta)')
    """

    mean: np.ndarray
    cov: np.ndarray
    error: float
    log_evidence: float
    log_evidence_error: float
    method: str
    notes: tuple[str, ...]
    model: Any
    _layout: Layout
    _tail_index: np.ndarray  # each parameter's moments of lower order than this are finite

    def __post_init__(self) -> None:
        read_only(self.mean)
        read_only(self.cov)
        for name in ("error", "log_evidence", "log_evidence_error"):
            object.__setattr__(self, name, float(getattr(self, name)))

    @staticmethod
    def from_moments(
        mean: Any, *, sd: Any = None, cov: Any = None, names: Any = None, error: float = 0.0
    ) -> Reference:
        """Make a reference of a known ``mean`` (parameters,) and either ``sd`` or ``cov``.

        ``mean`` and ``sd`` may be mappings from variable names to arrays. ``error`` bounds
        their error in posterior sds. Only moments are then checked, not tails.

        >>> bg.Reference.from_moments({"a": 0.0, "b": [1, 2]}, sd={"a": 1, "b": [3, 3]}).names
        ['a', 'b[0]', 'b[1]']
        """
        from bayesgauge.references.supplied import from_moments

        return from_moments(mean, sd, cov, names, error)

    @staticmethod
    def from_draws(draws: Any, *, names: Any = None, error: float = 0.0) -> Reference:
        """Make a reference of trusted draws: a DataTree, or an array (chain, draw, parameter).

        Their Monte Carlo error is estimated. ``error`` adds any bias you allow for, in sds.

        >>> trusted = np.random.default_rng(1).normal(size=(4, 10_000, 2))
        >>> bg.Reference.from_draws(trusted, names=["a", "b"]).error < 0.03
        True
        """
        from bayesgauge.references.supplied import from_draws

        return from_draws(draws, names, error)

    @property
    def names(self) -> list[str]:
        return list(self._layout.names)

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.diag(self.cov))

    @property
    def table(self) -> pd.DataFrame:
        """Mean, sd and, where they are known, the ends of the central 95% interval."""
        columns = {"mean": self.mean, "sd": self.sd}
        if self._has_marginals:
            columns["2.5%"], columns["97.5%"] = self.quantile([0.025, 0.975])
        return pd.DataFrame(columns, index=self.names)

    def marginal(self, name: str) -> Marginal:
        """Return one parameter's distribution, with ``pdf``, ``cdf`` and ``ppf``.

        >>> float(bg.reference(bg.BetaBinomial(1, 2)).marginal("p").pdf(0.5).round(6))
        1.5
        """
        return self._marginal(self.names.index(one_of("parameter", name, self.names)))

    def quantile(self, q: Any) -> np.ndarray:
        """Return each parameter's quantiles, of shape (*q.shape, parameters).

        >>> bg.reference(bg.BetaBinomial(1, 2)).quantile(0.5)
        array([0.5])
        """
        levels = finite_array("q", q)
        if np.any((levels < 0) | (levels > 1)):
            raise ValueError(f"q must be between 0 and 1; got {q!r}.")
        return np.stack([self._marginal(i).ppf(levels) for i in range(len(self.mean))], axis=-1)

    def sample(self, draws: int = 2500, random_seed: Seed = None) -> xr.DataTree:
        """Return four chains of ``draws`` independent draws each.

        >>> bg.reference(bg.BetaBinomial(6, 9)).sample(100, random_seed=1).posterior["p"].shape
        (4, 100)
        """
        chains, draws = self._layout.independent_shape(draws)
        self._require_drawable()
        theta = self._draw(chains * draws, np.random.default_rng(resolve_seed(random_seed)))
        return self._layout.to_tree(theta.reshape(chains, draws, -1))

    def predict(self, X_new: Any = None, prob: float = 0.95, noise: bool = True) -> xr.Dataset:
        """Predict at ``X_new`` (rows, features), or at the fitted rows.

        Returns ``mean``, ``sd`` and the central interval ``lower`` to ``upper``, each (rows,).
        In regression they describe a new observation, or the curve if ``noise`` is false. In
        logistic regression they describe P(y = 1), and ``plug_in`` is its value at the MAP.

        >>> model = bg.LinearRegression([0, 1, 2], [1, 3, 5], noise_var=1, prior_var=100)
        >>> bg.reference(model).predict([1.0])["upper"].values.round(2)
        array([5.26])
        """
        tails = predictions.interval_tails(prob)
        summary = [predictions.summarise(part, tails) for part in self._predictives(X_new, noise)]
        return predictions.as_dataset(np.hstack(summary), prob, self.model, X_new)

    @abstractmethod
    def _marginal(self, index: int) -> Marginal: ...

    @abstractmethod
    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    @property
    def _has_marginals(self) -> bool:
        return True

    @property
    def _has_exact_marginals(self) -> bool:
        return False

    @property
    def _has_correlations(self) -> bool:
        return True

    @property
    def _sample(self) -> WeightedSample | None:
        """Weighted points of the posterior, which give the true value of any expectation."""
        return None

    def _log_density(self, theta: np.ndarray) -> np.ndarray | None:
        """The log density of (points, parameters) up to a constant, if it is known."""
        return None

    def _whiten(self, theta: np.ndarray) -> np.ndarray:
        """Linear combinations of the parameters with mean 0 and identity covariance."""
        usable, matrix = self._whitener
        return (theta[:, usable] - self.mean[usable]) @ matrix

    @cached_property
    def _whitener(self) -> tuple[np.ndarray, np.ndarray]:
        usable = (self._tail_index > 4) & (self.sd > 0)
        sd = self.sd[usable]
        variances, directions = np.linalg.eigh(self.cov[np.ix_(usable, usable)] / np.outer(sd, sd))
        # Constraints such as a sum to one leave directions with no variance at all.
        free = variances > 1e-10
        return usable, directions[:, free] / np.sqrt(variances[free]) / sd[:, None]

    def _predictives(self, X_new: Any, noise: bool) -> Iterator[predictions.Predictive]:
        """Yield the predictive distributions of the rows, one block of rows after another."""
        predictions.require_predictions(self.model)
        if not isinstance(self.model, Regression):
            yield self._predictive(None, noise)
            return
        predictor = self.model._predictor(X_new)
        for rows in predictions.row_blocks(len(predictor.offset), cells_per_row=2_000):
            yield self._predictive(predictor.rows(rows), noise)

    def _predictive(self, predictor: Affine | None, noise: bool) -> predictions.Predictive:
        raise NotImplementedError

    def _require_drawable(self) -> None:
        if isinstance(self.model, Model):
            self.model._require_drawable()

    def _accuracy_sentence(self) -> str:
        sentence = f"True posterior: {self.method}, good to {self.error:.1g} sd."
        if np.isnan(self.log_evidence):
            return sentence
        return f"{sentence} Log evidence {self.log_evidence:.6f} ± {self.log_evidence_error:.1g}."

    def _model_lines(self) -> list[str]:
        if not isinstance(self.model, Model):
            return []
        return [f"{self.model}.", f"Prior: {self.model.prior}."]

    def _sections(self) -> list[Section]:
        notes = [f"Note: {note}" for note in self.notes]
        return [
            *self._model_lines(),
            self._accuracy_sentence(),
            posterior_table(self.table),
            *notes,
        ]
