"""A coin with an unknown chance of heads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy import special

from bayesgauge_models.base import Model, Transform
from bayesgauge_models.components.frame import EPSILON
from bayesgauge_models.core.affine import Affine
from bayesgauge_models.core.arguments import Table, positive, whole_number
from bayesgauge_models.core.capabilities import CanPredict, Declaration, Observed
from bayesgauge_models.core.distributions import Average, Marginal, Predictive
from bayesgauge_models.core.layout import Layout, Variable
from bayesgauge_models.core.predictor import Predictor
from bayesgauge_models.core.snapshot import Record

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class BetaPrior:
    alpha: float
    beta: float

    def __str__(self) -> str:
        return f"p ~ Beta({self.alpha:.4g}, {self.beta:.4g})"


def _log_slope(log_odds: np.ndarray) -> np.ndarray:
    return special.log_expit(log_odds) + special.log_expit(-log_odds)


class BetaBinomial(Model, CanPredict):
    """p ~ Beta(alpha, beta); heads ~ Binomial(tosses, p).

    The one parameter is ``p``. Its posterior is Beta(alpha + heads, beta + tails).

    >>> bg.reference(bg.BetaBinomial(heads=6, tosses=9)).mean.round(4)
    array([0.6364])
    """

    heads: int
    tosses: int
    prior: BetaPrior
    transforms: ClassVar = {"p": Transform("_logodds__", special.expit, special.logit, _log_slope)}

    def __init__(self, heads: int, tosses: int, *, alpha: float = 1, beta: float = 1) -> None:
        heads = whole_number("heads", heads, minimum=0)
        tosses = whole_number("tosses", tosses, minimum=0)
        if heads > tosses:
            raise ValueError(f"heads ({heads}) cannot be more than tosses ({tosses}).")
        prior = BetaPrior(positive("alpha", alpha), positive("beta", beta))
        self.assign(heads=heads, tosses=tosses, prior=prior)

    def __str__(self) -> str:
        return f"Coin with {self.heads:,} head{'s' * (self.heads != 1)} in {self.tosses:,} tosses"

    @property
    def layout(self) -> Layout:
        return Layout((Variable("p"),))

    def to_pymc(self) -> pm.Model:
        return _declare(self.declaration().data)

    def declaration(self) -> Declaration:
        data = {
            "prior": np.array([self.prior.alpha, self.prior.beta]),
            "counts": np.array([self.heads, self.tosses], dtype=float),
        }
        return Declaration(BetaBinomial, _declare, data)

    def prior_log_density(self, theta: np.ndarray) -> np.ndarray:
        alpha, beta = self.prior.alpha, self.prior.beta
        return _log_powers(theta, alpha - 1, beta - 1) - special.betaln(alpha, beta)

    def pointwise_log_likelihood(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        ways = log_binomial_coefficient(self.tosses, self.heads)
        yield ways + _log_powers(theta, self.heads, self.tosses - self.heads)[:, None]

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.beta(self.prior.alpha, self.prior.beta, size=(count, 1))

    def with_outcomes_drawn(self, theta: np.ndarray, rng: np.random.Generator) -> Self:
        return self.evolve(heads=int(rng.binomial(self.tosses, theta[0])))

    def observed(self) -> list[Observed]:
        return [Observed("heads", np.array([self.heads]), True, np.array([self.tosses]))]

    def predictor(self, X: Table | None = None) -> Predictor:
        """The one prediction is p itself, the chance of heads."""
        return Predictor(Affine.identity(1), Affine.identity(1), np.asarray)

    def closed_form(self) -> BetaPosterior:
        return BetaPosterior(self)

    def exact_leave_one_out(self) -> np.ndarray:
        """Leaving out the one observation leaves the prior, so this is the evidence."""
        return np.array([self.closed_form().log_evidence])

    def record(self) -> Record:
        import xarray as xr

        counts = {"heads": self.heads, "tosses": self.tosses}
        facts = {"type": "coin", **counts, **asdict(self.prior)}
        return Record(facts, {"observed_data": xr.Dataset(counts)})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo ``record``."""
        return cls(**{name: record.facts[name] for name in ("heads", "tosses", "alpha", "beta")})


class BetaPosterior:
    method = "closed form (beta)"

    def __init__(self, coin: BetaBinomial) -> None:
        self.coin = coin
        self.alpha = coin.prior.alpha + coin.heads
        self.beta = coin.prior.beta + (coin.tosses - coin.heads)
        total = self.alpha + self.beta
        self.mean = np.array([self.alpha / total])
        self.cov = np.array([[self.alpha * self.beta / (total**2 * (total + 1))]])
        self.log_evidence = float(
            log_binomial_coefficient(coin.tosses, coin.heads)
            + special.betaln(self.alpha, self.beta)
            - special.betaln(coin.prior.alpha, coin.prior.beta)
        )
        self.error = 8 * EPSILON * float(1 + self.mean[0] / np.sqrt(self.cov[0, 0]))
        self.log_evidence_error = 16 * EPSILON * float(1 + abs(special.gammaln(total)))
        self.tail_index = np.array([np.inf])

    def marginal(self, index: int) -> Marginal:
        from scipy import stats

        return stats.beta(self.alpha, self.beta)

    def from_uniform(self, cube: np.ndarray) -> np.ndarray:
        return special.betaincinv(self.alpha, self.beta, cube)

    def whiten(self, theta: np.ndarray) -> np.ndarray:
        return (theta - self.mean) / np.sqrt(self.cov[0, 0])

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        # A draw can round to exactly 0 or 1, where the density may be infinite.
        inside = np.clip(theta, np.finfo(float).tiny, 1 - EPSILON / 2)
        return self.coin.log_joint(np.where((theta == 0) | (theta == 1), inside, theta))

    def predictive(self, predictor: Predictor, noise: bool) -> Predictive:
        from scipy import stats

        return Average.of_frozen(np.ones(1), stats.beta([[self.alpha]], self.beta))


def log_binomial_coefficient(trials: np.ndarray | int, successes: np.ndarray | int) -> np.ndarray:
    return -np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1)


def _log_powers(theta: np.ndarray, of_heads: float, of_tails: float) -> np.ndarray:
    p = theta[:, 0]
    powers = special.xlogy(of_heads, p) + special.xlog1py(of_tails, -p)
    return np.where((p < 0) | (p > 1), -np.inf, powers)


def _declare(data: Mapping[str, np.ndarray]) -> pm.Model:
    import pymc as pm

    with pm.Model() as model:
        prior, counts = pm.Data("prior", data["prior"]), pm.Data("counts", data["counts"])
        p = pm.Beta("p", alpha=prior[0], beta=prior[1])
        heads, tosses = counts[0].astype("int64"), counts[1].astype("int64")
        pm.Binomial("heads", n=tosses, p=p, observed=heads)
    return model
