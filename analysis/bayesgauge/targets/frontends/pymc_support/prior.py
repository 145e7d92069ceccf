"""The mass C of a PyMC model's prior, by which ∫ g must be divided to give the evidence.

PyMC leaves a prior unnormalised when a transform, such as ``ordered``, reaches only part of it,
or a Potential reweights it. The posterior is then that of the joint prior divided by C. Where the
share cut off depends on other parameters, that changes their prior too, unlike ``pm.Truncated``.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayesgauge.support.threads import MUTED
from bayesgauge.targets.frontends.pymc_support import structure
from bayesgauge.targets.frontends.pymc_support.compiling import (
    Data,
    NumPyFunction,
    sources_of,
    using_pytensor,
)
from bayesgauge.targets.frontends.pymc_support.potentials import Potentials
from bayesgauge.targets.frontends.pymc_support.precision import in_double_precision
from bayesgauge_models.core.arguments import listed

_ONTO_AN_INTERVAL = ("log", "log_exp_m1", "logodds", "interval")  # each rises, element by element
_SUPPORTS = {"log": (0, np.inf), "logodds": (0, 1), "circular": (-np.pi, np.pi)}  # by the default


@dataclass(frozen=True, eq=False)
class DeclaredPrior:
    """``seen_to_be_cut`` names the variables whose transforms missed some draws of the prior."""

    model: pm.Model
    data: Data
    shapes: dict[str, tuple[int, ...]]  # of the free variables
    potentials: Potentials
    seen_to_be_cut: list[str]

    @cached_property
    def restrictions(self) -> list[str]:
        """The variables and Potentials that may keep C from being 1."""
        free = self.model.free_RVs
        suspects = {
            *self.seen_to_be_cut,
            *structure.using(self.model, free, structure.HAND_WRITTEN),
        }
        with using_pytensor():
            names = [rv.name for rv in free if rv.name in suspects or self._has_own_transform(rv)]
        lacking = structure.using(self.model, self.model.basic_RVs, structure.WITHOUT_ITS_CONSTANT)
        return list(dict.fromkeys([*names, *lacking, *self.potentials.of_prior]))

    @cached_property
    def log_mass(self) -> float:
        """log C where it has a closed form, and otherwise NaN."""
        if self.potentials.of_prior or self.potentials.unknown:
            return np.nan
        with using_pytensor():
            return sum((self._log_share(self.model[name]) for name in self.restrictions), 0.0)

    def alone(self, same: pm.Model) -> pm.Model:
        """Return the part of ``same``, a copy of the model, whose integral is C.

        Any other variable integrates to 1. Raises ``ValueError`` if the prior cannot be told
        from the likelihood.
        """
        if names := self.potentials.unknown:
            raise ValueError(
                f"The pm.Potential {listed(names)} could be part of the prior, which must then be "
                "normalised, or of the likelihood. Put 'prior' or 'likelihood' in its name."
            )
        if names := self._latent_observations():
            raise ValueError(
                f"The bounds on {listed(names)} could be part of the prior, or be censored "
                "observations. Use pm.Truncated for the first, and pm.Censored for the second."
            )
        needed = set(ancestors([same[name] for name in self.restrictions]))
        if names := [rv.name for rv in same.observed_RVs if rv in needed]:
            raise ValueError(f"The prior depends on the observations {listed(names)}.")
        return structure.part_of(same, needed)

    def _latent_observations(self) -> list[str]:
        """Restricted variables that, like data, depend on parameters and affect no likelihood."""
        model = self.model
        likelihood = [*model.observed_RVs, *(model[name] for name in self.potentials.of_likelihood)]
        restricted = set(ancestors([model[name] for name in self.restrictions]))
        idle = restricted - set(ancestors(likelihood))
        return [name for name in structure.with_random_parameters(model) if model[name] in idle]

    def _has_own_transform(self, rv: Variable) -> bool:
        """Whether it is not PyMC's default, which reaches the whole prior."""
        own = self.model.rvs_to_transforms[rv]
        if own is None or not isinstance(rv, pt.TensorVariable):  # pymc.dims keeps no default
            return False
        if (default := _default_of(rv)) is None or default.name != own.name:
            return True
        if own.name != "interval":
            return False
        value = self.model.rvs_to_values[rv]
        first, second = (each.backward(value, *rv.owner.inputs) for each in (own, default))
        return not equal_computations([first], [second])

    def _log_share(self, rv: Variable) -> float:
        """The log of the share of a variable's prior that its transform reaches, or NaN."""
        if not isinstance(rv, pt.TensorVariable) or structure.using(
            self.model, [rv], structure.HAND_WRITTEN
        ):
            return np.nan
        if structure.using(self.model, [rv], structure.WITHOUT_ITS_CONSTANT):
            return self._log_mass_of_a_car(rv)
        transform, shape = self.model.rvs_to_transforms[rv], self.shapes[rv.name]
        links = getattr(transform, "transform_list", [transform])
        if all(link.name in _ONTO_AN_INTERVAL for link in links):
            return self._log_share_between_bounds(rv, transform)
        default = _default_of(rv)
        *before, last = links
        is_only_ordered = last.name == "ordered" and not getattr(last, "positive", False)
        is_only_ordered &= [link.name for link in before] == ([default.name] if default else [])
        if is_only_ordered and _is_exchangeable(rv):  # each of the K! orders is as likely
            return -math.prod(shape[:-1]) * math.lgamma(shape[-1] + 1)
        return np.nan

    def _log_mass_of_a_car(self, rv: Variable) -> float:
        """PyMC leaves out -½ Σ log(2π / neighbours) for each vector."""
        op = rv.owner.op
        if self.model.rvs_to_transforms[rv] or not isinstance(op, structure.WITHOUT_ITS_CONSTANT):
            return np.nan
        neighbours = _values(op.dist_params(rv.owner)[1].sum(axis=-1), self.data).ravel()
        shape = self.shapes.get(rv.name) or _values(self.model.rvs_to_values[rv], self.data).shape
        return float(math.prod(shape[:-1]) * np.log(2 * np.pi / neighbours).sum() / 2)

    def _log_share_between_bounds(self, rv: Variable, transform: Transform) -> float:
        """log(F(upper) - F(lower)), if that does not depend on other parameters."""
        far = np.full(self.shapes[rv.name], np.inf)
        ends = [transform.backward(pt.constant(end), *rv.owner.inputs) for end in (-far, far)]
        random = set(self.model.basic_RVs)
        if not random.isdisjoint(ancestors(ends)):
            return np.nan
        lower, upper = (_values(end, self.data) for end in ends)
        least, most = _SUPPORTS.get(getattr(_default_of(rv), "name", ""), (-np.inf, np.inf))
        if np.all((lower == least) & (upper == most)):
            return 0.0
        if not random.isdisjoint(ancestors(rv.owner.inputs)):
            return np.nan
        try:
            # Not every distribution function is defined at infinity.
            low, high = (
                _values(pt.switch(pt.isinf(end), pt.log(end > 0), pm.logcdf(rv, end)), self.data)
                for end in ends
            )
        except NotImplementedError:
            return np.nan
        with np.errstate(all="ignore"):
            log_share = float(np.sum(high + np.log(-np.expm1(low - high))))
        # F is near 1 in an upper tail, where the difference loses its digits.
        return log_share if np.all(high - low > 1e-6) and np.isfinite(log_share) else np.nan


def _default_of(rv: Variable) -> Transform | None:
    with MUTED:  # a mixture warns if it has none
        return _default_transform(rv.owner.op, rv)


def _values(tensor: Variable, data: Data) -> np.ndarray:
    return NumPyFunction([], in_double_precision([tensor]))(data)[0]


def _is_exchangeable(rv: Variable) -> bool:
    """Whether the elements along its last axis are independent, with the same parameters."""

    def is_same_for_all(parameter: Variable) -> bool:
        if all(parameter.type.broadcastable[-1:]):
            return True
        return not sources_of([parameter]) and not np.ptp(_values(parameter, {}), axis=-1).any()

    op = rv.owner.op
    is_elementwise = isinstance(op, RandomVariable) and not any([op.ndim_supp, *op.ndims_params])
    return is_elementwise and all(map(is_same_for_all, op.dist_params(rv.owner)))
