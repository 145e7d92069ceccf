"""The tables of the reports that no result has ready."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayesgauge.checks.result import Check, worst_first
from bayesgauge.checks.validation import Validation
from bayesgauge.comparison.result import Comparison
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.references.reference import Reference
from bayesgauge.reports.estimate_plots import with_centres
from bayesgauge.support.display import to_the_sd

_ANSWERS = {"pass": "yes", "fail": "no", "inconclusive": "unsettled"}


def estimates(check: Check) -> pd.DataFrame:
    """The fit beside the truth, worst first."""
    table = with_centres(check).loc[worst_first(check).index]

    has_sd = np.isfinite(table["true_sd"])
    own_sd = table["sd"].where(has_sd, 0)

    def written(column: str, least_digits: int = 2) -> pd.Series:
        # Draws that have run off would have no end of digits.
        unit = table["unit"] if "true" in column else table["unit"].clip(own_sd / 100)
        return table[column].combine(unit, lambda x, sd: to_the_sd(x, sd, least_digits))

    columns = {}
    for whose in ("", "true_"):
        centre, sd = written(f"{whose}centre", least_digits=0), written(f"{whose}sd")
        columns[f"{whose}mean ± sd"] = (centre + " ± " + sd).where(has_sd, "median " + centre)
    for whose in ("", "true_"):
        ends = written(f"{whose}lower"), written(f"{whose}upper")
        columns[f"{whose}95% interval"] = ends[0] + " to " + ends[1]
    columns["error"] = [f"{each:z.2f}" if abs(each) < 1000 else each for each in table["error"]]
    misses = table["misses"].str.replace("lower tail, upper tail", "tails")
    columns["right?"] = table["verdict"].map(_ANSWERS) + (": " + misses).where(misses != "", "")
    return pd.DataFrame(columns).replace(["- ± -", "- to -"], "-")


def odds_ratios(reference: Reference) -> pd.DataFrame:
    """A ratio of 1.0053 for each gram must not read as 1.01."""
    with np.errstate(all="ignore"):
        logs = reference.quantile([0.5, 0.025, 0.975]).T
        needed = np.nan_to_num(2 - np.floor(np.log10(logs[:, 2] - logs[:, 1])))
        rows = zip(np.exp(logs), needed.clip(3, 15).astype(int), strict=True)
    texts = [[f"{ratio:#.{digits}g}".rstrip(".") for ratio in row] for row, digits in rows]
    return pd.DataFrame(texts, reference.names, ["median", "2.5%", "97.5%"])


def evidence(result: Validation) -> pd.DataFrame | None:
    if np.isnan(truth := result.reference.log_evidence):
        return None
    own = {name: check.log_evidence for name, check in result.items() if check.evidence_verdict}
    table = pd.DataFrame({"log_evidence": [truth, *own.values()]}, ["true", *own])
    return table.assign(error=table["log_evidence"] - truth)


def timings(result: Validation) -> pd.DataFrame:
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


def scores(result: Comparison) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The evidence, and leave-one-out: in one table they would be too wide for paper."""
    table = result.table.dropna(axis="columns", how="all")
    of_loo = table.filter(regex="^(loo|pareto)")
    return table.drop(columns=of_loo.columns), of_loo


def by_scale(found: Sensitivity, kind: str) -> pd.DataFrame:
    """A row for each model, since there may be many, and a page has more room downwards."""
    table = found.log_evidence.map("{:.3f}".format).replace("nan", "-")
    return table.T.rename(columns="× {:g}".format).rename_axis(index=kind)
