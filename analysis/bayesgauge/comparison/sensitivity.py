"""How a comparison, and the estimates, change with the width of the prior."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesgauge.checks.matching import reference_for
from bayesgauge.comparison.rescaling import Rescaled
from bayesgauge.comparison.scores import NEAR_TIE, bayes_factor_in_words
from bayesgauge.references.expectations import expectations
from bayesgauge.references.parts import Parts, Quantity
from bayesgauge.references.quantities import Quantities, Variables, checked_quantities, evaluate
from bayesgauge.references.reference import Reference
from bayesgauge.references.selection import VarNames, positions, stem
from bayesgauge.support.display import Displayed, Section, posterior_table
from bayesgauge.targets.adapters import AnyModel, snapshot
from bayesgauge_models.core.arguments import listed, positive
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.snapshot import Snapshot
from bayesgauge_models.regression import Regression

DEFAULT_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_ONLY_MODEL = "model"
_MOST_SHOWN = 4


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Displayed):
    """Results against a scale that multiplies the sd of the ``priors``: 1 is the prior as given.

    Attributes
    ----------
    log_evidence : DataFrame (scales, models)
        NaN where a reference cannot be trusted. There is then no winner, and no estimates.
    flips : DataFrame
        A row wherever the winner changes.
    estimates : DataFrame
        By scale, model and name: ``mean``, ``sd``, the 95% interval ``lower`` to ``upper``, and
        a bound on the ``error`` of the first two, in sds.
    methods : DataFrame (scales, models)
        Whether each posterior is "as given", "reweighted", "computed" or "refused".
    """

    log_evidence: pd.DataFrame
    flips: pd.DataFrame
    priors: tuple[str, ...] = ()  # none for all the weights of built-in regressions
    estimates: pd.DataFrame = field(default_factory=pd.DataFrame)
    methods: pd.DataFrame = field(default_factory=pd.DataFrame)
    kind: str = "model"  # or "degree"

    @property
    def winners(self) -> pd.Series:
        """The best model at each scale."""
        return _winners(self.log_evidence)

    @property
    def table(self) -> pd.DataFrame:
        """The log evidences, and the winners as ``best``, with an underscore if that is taken."""
        names = ("best" + "_" * count for count in itertools.count())
        free = next(name for name in names if name not in self.log_evidence)
        return self.log_evidence.assign(**{free: self.winners})

    @property
    def bayes_factors(self) -> pd.DataFrame:
        """Each model's evidence over that of the one which is best nearest to a scale of 1."""
        logs = self.log_evidence.to_numpy()
        with np.errstate(over="ignore"):
            factors = np.exp(logs - logs[:, [self._baseline]])
        return pd.DataFrame(factors, self.log_evidence.index, self.log_evidence.columns)

    @property
    def near_ties(self) -> list[float]:
        """The scales at which the Bayes factor of the best against the next is under 3."""
        return self._leads.index[self._leads < NEAR_TIE].tolist()

    @property
    def _leads(self) -> pd.Series:
        """The log of that Bayes factor."""
        ordered = np.sort(self.log_evidence.to_numpy(), axis=1)
        leads = ordered[:, -1] - ordered[:, -2] if ordered.shape[1] > 1 else np.nan
        return pd.Series(leads, self.log_evidence.index)

    @property
    def _baseline(self) -> int:
        nearest = np.abs(np.log(self.log_evidence.index.to_numpy(float))).argmin()
        return int(self.log_evidence.iloc[nearest].fillna(-np.inf).to_numpy().argmax())

    def _sections(self) -> list[Section]:
        priors = (
            f"the prior sd of {listed(self.priors)}" if self.priors else "every weight's prior sd"
        )
        shown = self.table
        shown[self.log_evidence.columns] = self.log_evidence.map("{:.3f}".format)
        evidence: list[Section] = [f"Log evidence with {priors} multiplied by a scale:", shown]
        if len(self.log_evidence.columns) == 1:
            return [evidence[0], shown.iloc[:, :1], *self._on_estimates()]
        baseline = self.log_evidence.columns.tolist()[self._baseline]
        factors = self.bayes_factors.loc[:, np.arange(shown.shape[1] - 1) != self._baseline]
        against: list[Section] = [f"Each one's evidence over that of {self.kind} {baseline!r}:"]
        against.append(factors.rename_axis(columns=self.kind))
        return [*evidence, *self._on_winners(), *against, *self._on_estimates()]

    def _on_winners(self) -> list[str]:
        lines = [
            f"The winner changes from {self.kind} {before!r} to {self.kind} {after!r} at "
            f"{scale:.3g} times the prior sd."
            for scale, before, after in self.flips.itertuples(index=False)
        ]
        if unknown := self.winners.index[self.winners.isna()].tolist():
            lines.append(
                f"There is no winner at scales of {listed(unknown)}, for want of evidence."
            )
        if not lines:
            least, most = map(bayes_factor_in_words, (self._leads.min(), self._leads.max()))
            winner = f"{self.kind.capitalize()} {listed(self.winners[:1])}"
            lines = [f"{winner} wins at every scale, by a Bayes factor from {least} to {most}."]
        if ties := ", ".join(f"{scale:g}" for scale in self.near_ties):
            lines.append(f"It is a near tie (a Bayes factor under 3) at {ties} times the prior sd.")
        return lines

    def _on_estimates(self) -> list[Section]:
        if not len(self.estimates):
            return []
        groups = self.estimates.groupby(["model", "name"], sort=False)
        means, sds = groups["mean"], groups["sd"]
        moves = np.maximum(means.max() - means.min(), sds.max() - sds.min()) / sds.median()
        moves = moves.sort_values(ascending=False)
        sections: list[Section] = []
        if moves.notna().any():
            sections.append(
                f"Over these scales, no mean or sd moves by more than {moves.max():.2g} posterior "
                "sds. These move most:"
            )
        for model, name in moves.index[:_MOST_SHOWN]:
            rows = groups.get_group((model, name)).droplevel(["model", "name"])
            where = f" in {model!r}" if len(self.log_evidence.columns) > 1 else ""
            sections += [f"{name}{where}:", posterior_table(rows.drop(columns="error"))]
        return sections


def sensitivity(
    model_or_reference: AnyModel | Reference,
    priors: VarNames = None,
    scales: Iterable[float] = DEFAULT_SCALES,
    *,
    quantities: Quantities = None,
    reference: Reference | None = None,
) -> Sensitivity:
    """Show the estimates, the quantities and the evidence with some priors wider and narrower.

    ``priors`` names variables of a PyMC or Bambi model, or their elements. The scale of each is
    multiplied by each of ``scales``. For a built-in regression, all the weights are rescaled.
    ``reference`` is the model's, as from ``bg.load``, and is not computed again.

    >>> model = bg.LinearRegression([0, 1, 2], [1, 3, 5], noise_var=1, prior_var=1)
    >>> found = bg.sensitivity(model, scales=[1, 10]).estimates
    >>> found.xs("w[x1]", level="name")["mean"].round(1).tolist()
    [1.7, 2.0]
    """
    given = model_or_reference
    model = given.parts.require_model() if isinstance(given, Reference) else snapshot(given)
    _names_in_each({_ONLY_MODEL: model}, priors)  # before the wait for a reference
    if isinstance(given, Reference) and reference is not None:
        raise ValueError("reference= goes with a model. Two references were given.")
    if not isinstance(given, Reference):
        given = reference_for(model, reference, needs_evidence=True)
    if (truth := given.parts).model is None or not (truth.whole or truth).holds_model:
        raise ValueError("This needs a reference that bg.reference made of all the parameters.")
    if quantities is None:
        quantities = {name: f for name, f in truth.quantities.items() if f}
    return over_prior_scales({_ONLY_MODEL: model}, {_ONLY_MODEL: truth}, scales, priors, quantities)


def over_prior_scales(
    models: Mapping[Hashable, Snapshot],
    truths: Mapping[Hashable, Parts],
    scales: Iterable[float],
    priors: VarNames = None,
    quantities: Quantities = None,
) -> Sensitivity:
    """The estimates are left out if neither ``priors`` nor ``quantities`` is given."""
    names = _names_in_each(models, priors)
    if not (ordered := sorted({positive("Each scale", scale) for scale in scales})):
        raise ValueError("scales is empty.")
    functions = checked_quantities(
        quantities, [n for m in models.values() for n in m.layout.columns]
    )
    rescaled = {n: Rescaled(model, truths.get(n), names[n]) for n, model in models.items()}
    is_estimated = priors is not None or quantities is not None

    evidence, methods, estimates = [], [], {}
    for scale, name in itertools.product(ordered, models):
        parts, method = rescaled[name](scale)
        evidence.append(parts.log_evidence if parts else np.nan)
        methods.append(method)
        if parts and is_estimated and (names[name] or len(models) == 1):
            estimates[scale, str(name)] = _estimates(parts, models[name], functions)

    def by_scale(values: list[float] | list[str]) -> pd.DataFrame:
        rows = np.reshape(values, (len(ordered), -1))
        return pd.DataFrame(rows, pd.Index(ordered, name="scale"), list(models))

    table, levels = by_scale(evidence), ["scale", "model", "name"]
    named = tuple(dict.fromkeys(n for each in names.values() for n in each)) if priors else ()
    found = pd.concat(estimates, names=levels) if estimates else pd.DataFrame()
    return Sensitivity(table, _flips(table, rescaled), named, found, by_scale(methods))


def _names_in_each(
    models: Mapping[Hashable, Snapshot], priors: VarNames
) -> dict[Hashable, list[str]]:
    known = {n: [*model.layout.columns, *model.layout.names] for n, model in models.items()}
    variables = listed(dict.fromkeys(stem(name) for each in known.values() for name in each))
    if priors is None:
        if all(isinstance(model, Regression) for model in models.values()):
            return {name: ["w"] for name in models}
        raise ValueError(f"Name the priors to widen and narrow in priors=, among {variables}.")
    names = [priors] if isinstance(priors, str) else list(priors)
    if not names or any(all(name not in each for each in known.values()) for name in names):
        raise ValueError(f"priors is {names!r}, but the free variables are {variables}.")
    return {model: [name for name in names if name in each] for model, each in known.items()}


def _estimates(parts: Parts, model: Snapshot, quantities: Mapping[str, Quantity]) -> pd.DataFrame:
    assert parts.sample is not None
    sample = parts.sample()
    theta = sample.theta[:, positions(model.layout, parts.layout)]
    given = Variables(theta, model.layout, model)
    found = {name: evaluate(name, f, given, len(theta)) for name, f in quantities.items()}
    own = Layout(tuple(Variable.unlabelled(name, x.shape[1:]) for name, x in found.items()))
    values = np.column_stack([theta, *(x.reshape(len(x), -1) for x in found.values())])
    moments = expectations(sample, values)
    ends = np.quantile(values, [0.025, 0.975], 0, weights=sample.weights, method="inverted_cdf")
    columns = {"mean": moments.mean, "sd": moments.sd, "lower": ends[0], "upper": ends[1]}
    return pd.DataFrame(columns | {"error": moments.bounds}, [*model.layout.names, *own.names])


def _flips(table: pd.DataFrame, rescaled: Mapping[Hashable, Rescaled]) -> pd.DataFrame:
    from scipy.optimize import brentq

    def gap(log_scale: float, *pair: Hashable) -> float:
        first, second = (rescaled[name].log_evidence(np.exp(log_scale)) for name in pair)
        return np.nan_to_num(first - second)  # the search ends where no reference can be had

    flips = []
    for (low, before), (high, after) in itertools.pairwise(_winners(table).dropna().items()):
        if before != after:
            found = brentq(gap, np.log(low), np.log(high), (before, after), xtol=1e-3)
            flips.append((np.exp(found), before, after))
    return pd.DataFrame(flips, columns=["scale", "from", "to"])


def _winners(table: pd.DataFrame) -> pd.Series:
    names = list(table.columns)
    best = [None if np.isnan(row).any() else names[row.argmax()] for row in table.to_numpy()]
    return pd.Series(best, index=table.index, dtype=object)
