"""The reports of a check and of a validation: verdicts, then coefficients, then the rest."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesgauge.checks.result import Check, variable_sections, verdict_lines
from bayesgauge.checks.sentences import round_up
from bayesgauge.checks.validation import Validation, shared_notes
from bayesgauge.draws import read_draws
from bayesgauge.references.reference import Reference, describe
from bayesgauge.reports import glossary
from bayesgauge.reports.canvas import Subject, checks_of, is_narrow
from bayesgauge.reports.diagnostic_plots import chain_ranks
from bayesgauge.reports.document import Document
from bayesgauge.reports.error_plots import errors, height_of
from bayesgauge.reports.fit_plots import fit, regression_of
from bayesgauge.reports.posterior_plots import (
    MAX_MARGINALS,
    furthest_off,
    marginals,
    panels,
    posterior,
)
from bayesgauge.reports.predictive_plots import predictive_check, replicate
from bayesgauge.support.display import posterior_table, sections_of
from bayesgauge.support.provenance import versions
from bayesgauge_models.core.snapshot import Record, Snapshot

_MOST_IN_ONE_TABLE = 25
_RANKS_SHOWN = 3


def check_page(check: Check) -> Document:
    (headline, *rest), reference = sections_of(check), check.reference
    page = Document(str(headline))
    page.add(*rest)
    if check.verdict != "inconclusive" and check.error_bound < np.inf:
        page.add(f"Every error is shown to be under {round_up(check.error_bound):g} true sds.")
    model = reference.parts.model
    _add_posterior(page, reference, model_lines(model, model.record()) if model else [])
    page.add(*(f"Note: {note}" for note in reference.notes))
    _add_details(page, check)
    page.heading("Terms")
    page.definitions(glossary.of_verdicts(check.tolerance))
    page.provenance(versions())
    return page


def validation_page(result: Validation) -> Document:
    page, reference = Document(result.summary), result.reference
    page.heading("Verdicts")
    page.add(result.table.drop(columns="seconds"))
    for name, check in result.items():
        page.add(*verdict_lines(check, f"{name}: "), *variable_sections(check, name))
    _add_posterior(page, reference, model_lines(result.model, result.record_model()))
    page.add(*(f"Note: {note}" for note in shared_notes(result)))
    _add_details(page, result)
    if not np.isnan(reference.log_evidence):
        page.heading("Evidence")
        estimates = {"true": reference.log_evidence} | {
            name: check.log_evidence for name, check in result.items() if check.evidence_verdict
        }
        table = pd.DataFrame({"log_evidence": estimates})
        page.add(table.assign(error=table["log_evidence"] - reference.log_evidence))
    page.heading("Terms")
    page.definitions(glossary.of_verdicts(next(iter(result.values())).tolerance))
    page.heading("Timings, seed and versions")
    page.add(_timings(result))
    page.provenance(result.versions, result.random_seed)
    return page


def model_lines(model: Snapshot, record: Record) -> list[str]:
    """Describe the model, what was done to its data, and its prior, as they were when it ran."""
    text = record.facts.get("text")
    return model.describe() if text is None else text.splitlines()


def _add_posterior(page: Document, reference: Reference, description: list[str]) -> None:
    page.heading("True posterior")
    table, model = posterior_table(reference.table), regression_of(reference)
    owners = pd.Series(reference.parts.layout.owners, table.index)
    is_of_many = owners.map(owners.value_counts()) > _MOST_IN_ONE_TABLE
    if not is_of_many.all():
        page.table(table[~is_of_many], "Each parameter, with its central 95% interval")
    for name, own in table[is_of_many].groupby(owners, sort=False):
        page.table(own, f"The {len(own):,} elements of {name}")
    if getattr(model, "link", None) == "logit":
        with np.errstate(over="ignore"):
            ratios = np.exp(reference.quantile([0.5, 0.025, 0.975]).T)
        page.table(
            _with_digits_about_one(pd.DataFrame(ratios, table.index, ["median", "2.5%", "97.5%"])),
            "Odds ratios, exp(w): what one more unit of a feature multiplies the odds by. For an "
            "intercept, it is the odds where every feature is 0.",
        )
    if model and (baselines := model.coding.baselines):
        page.add(f"Each level of a category is compared with its baseline: {', '.join(baselines)}.")
    page.add(describe(reference)[-1])
    if reference.parts.marginal and not reference.parts.has_exact_marginals:
        page.add("That bound is for the means and sds. The ends of the intervals are less exact.")
    if description:
        page.heading("Model, data and prior")
        page.add(*description)
    if model:
        page.table(model.prior.table, "The prior on each weight")


def _with_digits_about_one(ratios: pd.DataFrame) -> pd.DataFrame:
    """A ratio of 1.0053 for each gram must not read as 1.01."""
    with np.errstate(all="ignore"):
        needed = 2 - np.floor(np.log10(np.log(ratios["97.5%"] / ratios["2.5%"])))
    digits = needed.fillna(3).clip(3, 15).astype(int)
    return ratios.apply(lambda row: row.map(f"{{:.{digits[row.name]}g}}".format), axis="columns")


def _add_details(page: Document, result: Validation | Check) -> None:
    page.heading("The draws against the truth")
    _add_comparisons(page, result)
    for name, check in checks_of(result).items():
        if check.verdict in ("fail", "inconclusive"):
            _add_ranks(page, name, check)
    _add_fit(page, result)
    page.heading("ArviZ diagnostics")
    for name, check in checks_of(result).items():
        if len(table := check.diagnostics):
            title = f"{name}: worst R-hat {check.r_hat:.3f}, least ESS {check.ess:,.0f}"
            if len(table) > _MOST_IN_ONE_TABLE:
                table, title = table.sort_values("ess_bulk"), f"{title}, which comes first"
            page.table(table, title)


def _add_comparisons(page: Document, result: Validation | Check) -> None:
    reference, size = result.reference, len(result.reference.names)

    def draw_errors(figure: Figure) -> None:
        ax = figure.add_subplot()
        figure.set_figheight(height_of(result, is_narrow(ax)))
        errors(result, ax=ax)

    if any(len(check.table) for check in checks_of(result).values()):
        page.figure(
            "Every error that was measured. To pass, all must be inside the band.", draw_errors
        )
    if reference.parts.marginal:
        names = furthest_off(Subject.of(result), MAX_MARGINALS)
        which = "" if len(names) == size else f", for the {len(names)} of {size} furthest off"
        page.figure(
            f"True marginal densities and histograms of the draws{which}.",
            lambda figure: marginals(result, names=names, ax=panels(figure, names)),
        )
    if regression_of(reference) and size == 2:
        page.figure(
            "log g, with true contours and some of the draws.",
            lambda figure: posterior(result, ax=figure.add_subplot()),
        )


def _add_ranks(page: Document, method: str, check: Check) -> None:
    if check.draws is None or "covariance" in check.draws.children.get("fit", ()):
        return  # Laplace's draws are independent, and no chains
    truth = check.reference.parts
    draws = read_draws(check.draws, truth.layout, truth.variables_of_model)
    if draws.chains == 1 or draws.weights is not None or not np.isfinite(draws.theta).all():
        return
    names = list(check.diagnostics["r_hat"].fillna(np.inf).nlargest(_RANKS_SHOWN).index)

    def draw(figure: Figure) -> None:
        for name, ax in zip(names, panels(figure, [f"rank of {n}" for n in names]), strict=True):
            chain_ranks(draws.theta[..., truth.layout.names.index(name)], name, ax=ax)

    page.figure(
        f"Rank plots of {method}, where R-hat is highest: a histogram for each chain, of its "
        "draws' ranks among all. Chains that agree lie along the dashed line, and may all be "
        "wrong.",
        draw,
    )


def _add_fit(page: Document, result: Validation | Check) -> None:
    reference, replicated = result.reference, replicate(result.reference)
    if regression_of(reference) or replicated:
        page.heading("Does the model suit the data?")
    if regression_of(reference):
        page.figure(
            "The data and the true predictions.",
            lambda figure: fit(result, ax=figure.add_subplot()),
        )
    for each in replicated:
        page.figure(
            f"Posterior predictive check of {each.name}. Replicates are data sets simulated from "
            "the true posterior; for groups, from one draw of it. One group in twenty leaves its "
            "band by chance. Where the data leave it by much, the model is at fault, and not the "
            "inference.",
            partial(predictive_check, each),
        )


def _timings(result: Validation) -> pd.DataFrame:
    rows = {"reference": {"all seconds": result.reference_seconds}}
    for name, check in result.items():
        group = check.draws and check.draws.children.get("posterior")
        attrs = group.attrs if group else {}
        rows[name] = {
            "all seconds": result.seconds[name],
            "warm-up of the judged run": attrs.get("warmup_seconds", np.nan),
            "its sampling": attrs.get("sampling_seconds", np.nan),
        }
    return pd.DataFrame.from_dict(rows, orient="index")
