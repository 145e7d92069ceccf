"""A PyMC or Bambi model with some of its priors made wider or narrower."""

from __future__ import annotations

from collections.abc import Collection

import cloudpickle
import numpy as np
import pymc as pm
import pytensor

from bayesgauge.targets.frontends.pymc_model import PyMCSnapshot
from bayesgauge.targets.frontends.pymc_support.compiling import using_pytensor
from bayesgauge.targets.frontends.pymc_support.redeclaring import redeclared
from bayesgauge_models.core.batches import map_points

# The last parameter of each is a scale, or for the multivariate normal the square of one.
_WITH_A_SCALE = (
    *(pm.Normal, pm.StudentT, pm.Cauchy, pm.Laplace, pm.Logistic, pm.MvNormal, pm.LogNormal),
    *(pm.HalfNormal, pm.HalfStudentT, pm.HalfCauchy, pm.Exponential, pm.Gamma, pm.InverseGamma),
)
_LOG_PRIOR = "log density of the rescaled priors"


class RescaledPriors:
    """``names`` are of variables or their elements. All scales share one graph, and its code."""

    def __init__(self, model: PyMCSnapshot, names: Collection[str]) -> None:
        self._stand_ins = model.stand_ins
        self._copy: pm.Model = cloudpickle.loads(cloudpickle.dumps(model.to_pymc()))
        self._scale, terms = pytensor.shared(np.float64(1), name="scale of the priors"), []
        with using_pytensor():
            for variable, own_name in zip(model.layout.variables, model.names_in_pymc, strict=True):
                is_named = np.isin(variable.element_names, list(names)) | (variable.name in names)
                if is_named.any():
                    rv = self._copy[own_name]
                    self._rescale(rv, variable.name, is_named.reshape(variable.shape))
                    terms.append(pm.logp(rv, rv, warn_rvs=False).sum())
            pm.Deterministic(_LOG_PRIOR, sum(terms), model=self._copy)

    def at(self, scale: float) -> PyMCSnapshot:
        self._scale.set_value(np.float64(scale))
        return PyMCSnapshot(self._copy, stand_ins=self._stand_ins)

    def log_ratios(self, scale: float, theta: np.ndarray) -> np.ndarray:
        """Return the log of the new prior over the old, at (points, parameters)."""
        old, new = self.at(1.0), self.at(scale)

        def log_ratio(at: np.ndarray) -> np.ndarray:
            free = old.unconstrain(at)
            return new.derived.values(free, (_LOG_PRIOR,)) - old.derived.values(free, (_LOG_PRIOR,))

        return map_points(log_ratio, theta)[:, 0]

    def _rescale(self, rv: pytensor.graph.Variable, name: str, is_named: np.ndarray) -> None:
        """Change how ``rv`` is declared, in place, so that all that depends on it follows."""
        node, op = rv.owner, rv.owner.op
        if not isinstance(op, _WITH_A_SCALE):
            kinds = ", ".join(kind.__name__ for kind in _WITH_A_SCALE)
            raise ValueError(
                f"The prior of {name!r} has no scale to multiply, as these have: {kinds}. "
                "Declare the model with each prior that you want, and compare those."
            )
        factors = self._scale if is_named.all() else self._scale ** is_named.astype(float)
        if isinstance(op, pm.MvNormal):
            factors = factors**2 if is_named.all() else factors[..., None] * factors[..., None, :]
        *others, scale = op.dist_params(node)
        rescaled = redeclared(rv, [*others, scale * factors], op.size_param(node)).owner
        node.op, node.inputs = rescaled.op, list(rescaled.inputs)
