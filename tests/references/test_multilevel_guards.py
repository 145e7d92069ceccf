"""The multilevel method's stages, where what they guard against is hard to provoke from outside."""

import numpy as np
import pymc as pm
import pytest
from scipy import signal

import bayesgauge as bg
from bayesgauge.numerics.moments import Errors
from bayesgauge.references.multilevel.anchors import Anchors
from bayesgauge.references.multilevel.blocks import Blocks
from bayesgauge.references.multilevel.locations import Fits
from bayesgauge.references.multilevel.pilot import Pilot
from bayesgauge.references.multilevel.proposal import JointProposal
from bayesgauge.references.multilevel.sampling import OuterRun
from bayesgauge.references.multilevel.scales import find_modes
from bayesgauge.references.multilevel.structure import find_structure
from bayesgauge.references.multilevel.tails import measure_tails
from bayesgauge.references.multilevel.unreached import Stretches
from bayesgauge.references.multilevel.work import Work
from bayesgauge.references.rays import TAIL_INDEX_MARGIN
from bayesgauge.targets.adapters import density_for_references, snapshot

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _overflow_is_expected():
    with np.errstate(all="ignore"):
        yield


def explored(model):
    density = density_for_references(snapshot(model))
    terms = density.terms()
    blocks = Blocks.roughly(terms, find_structure(density, terms), Work(), density.start)
    modes = find_modes(blocks, density)
    return Pilot(blocks, modes).integrand(blocks), modes, density


def test_the_tail_index_of_a_t_is_its_degrees_of_freedom_however_it_is_joined_to_others():
    def multivariate_t(name, nu, shape):  # by hand, since PyMC's takes long to compile
        x = pm.Flat(name, shape=shape)
        squares = (x * x).sum(axis=-1)
        pm.Potential(f"{name}_prior", -(nu + shape[-1]) / 2 * pm.math.log(1 + squares / nu))

    with pm.Model() as model:
        multivariate_t("pairs", 2, (8, 2))
        multivariate_t("shared", 3, (5,))
        # These are in a block together, with a fit that is turned, but have a tail each.
        own = pm.StudentT("own", nu=3.5, shape=(8, 2))
        pm.Potential("link", 0.1 * pm.math.tanh(own[:, 0] * own[:, 1]))
    integrand, modes, density = explored(model)
    structure = integrand.blocks.structure
    assert (structure.block_size, len(structure.locations)) == (2, 3)
    found = measure_tails(integrand, modes, density).indices + TAIL_INDEX_MARGIN
    assert found == pytest.approx(np.repeat([2, 3, 3.5], [16, 5, 16]), abs=TAIL_INDEX_MARGIN)


def test_mass_that_every_replicate_misses_counts_by_how_far_out_it_lies(monkeypatch):
    with pm.Model() as model:
        level = pm.Normal("level", 0, pm.HalfNormal("tau", 5), shape=6)
        pm.Normal("y", level, observed=[3, -1, 2, 0.5, -2, 1])
    integrand, modes, _ = explored(model)
    proposal = JointProposal.adapted(integrand.blocks, modes, seconds=1)

    def estimate():
        run = OuterRun(integrand, proposal, Stretches.along(integrand, modes))
        run.lengthen(0, 2**14 * run.point_seconds)
        return run.estimate()

    def failing_for_large_tau(anchors, scales, z, place=Anchors.place):
        points = place(anchors, scales, z)
        points.log_jacobian[scales[:, 0] > np.log(6)] = -np.inf
        return points

    whole = estimate()
    monkeypatch.setattr(Anchors, "place", failing_for_large_tau)
    cut = estimate()
    error = Errors.between(cut.summary, whole.summary)
    assert error.parameters[0] > 10 * error.log_evidence > 0.01  # so the mass alone is no bound
    assert np.all(error.parameters <= cut.bounds.parameters)


def test_the_proposal_covers_the_arm_where_the_noise_of_a_latent_series_vanishes():
    rng = np.random.default_rng(0)
    y = signal.lfilter([0.5], [1, -0.6], rng.standard_normal(60)) + 0.3 * rng.standard_normal(60)
    with pm.Model() as model:
        rho, step = pm.Uniform("rho", -1, 1), pm.HalfNormal("step")
        x = pm.AR("x", rho=[rho], sigma=step, init_dist=pm.Normal.dist(), shape=len(y))
        pm.Normal("y", pm.Normal("level", 0, 5) + x, pm.HalfNormal("noise"), observed=y)
    integrand, modes, _ = explored(model)
    proposal = JointProposal.adapted(integrand.blocks, modes, seconds=4).scales
    # Given the scales all is Gaussian, so these masses are exact.
    along = Fits.joined(modes.profiles)
    along = along[along.log_mass > modes.fits.log_mass[0] - 8]
    assert along.scales[:, -1].min() < modes.heaviest.center[-1] - 4
    assert np.max(along.log_mass - modes.log_evidence - proposal.log_density(along.scales)) < 5


@pytest.mark.long
def test_groups_that_share_nothing_are_integrated():
    heads = np.arange(32) % 7
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 2, 2, shape=32), observed=heads)
    found = bg.reference(model)
    assert np.max(np.abs(found.mean - (2 + heads) / 14) / found.sd) <= found.error < 1e-3


@pytest.mark.parametrize("has_groups", [False, True])
def test_the_mean_and_sd_of_a_mixtures_components_are_no_group_effects(has_groups):
    with pm.Model() as model:
        means, sd = pm.Normal("means", shape=2), pm.HalfNormal("sd")
        means = sd * means if has_groups else means
        pm.NormalMixture("y", [0.5, 0.5], means, sigma=sd, observed=[1.0, 2.0, 3.0])
    assert snapshot(model).is_multilevel == has_groups
