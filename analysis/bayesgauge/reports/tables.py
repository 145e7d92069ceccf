"""The tables of the reports that no result has ready."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayesgauge.checks.result import Check, worst_first
from bayesgauge.checks.validation import Validation
from bayesgauge.comparison.compare import Comparison
from bayesgauge.comparison.sensitivity import Sensitivity
from bayesgauge.references.reference import Reference
from bayesgauge.support.display import posterior_table


def estimates(check: Check) -> pd.DataFrame:
    """The fit beside the truth, worst first."""
    table = worst_first(check)
    texts, details = posterior_table(table), check.estimate_details.loc[table.index]
    verdicts = details["verdict"].map({"pass": "yes", "fail": "no", "inconclusive": "unsettled"})
    columns = {}
    for whose in ("", "true_"):
        # With no true sd, the draws' own mean and sd say nothing, so the median was judged.
        moments = texts[f"{whose}mean"] + " ± " + texts[f"{whose}sd"]
        median = details[f"{whose}median"].map("median {:.4g}".format)
        columns[f"{whose}mean ± sd"] = moments.where(np.isfinite(table["true_sd"]), median)
    for whose in ("", "true_"):
        columns[f"{whose}95% interval"] = texts[f"{whose}lower"] + " to " + texts[f"{whose}upper"]
    return (
        pd.DataFrame(columns)
        .replace(["- ± -", "- to -"], "-")
        .assign(
            error=[f"{each:z.2f}" if abs(each) < 1000 else each for each in table["error"]],
            **{"right?": verdicts + (": " + details["misses"]).where(details["misses"] != "", "")},
        )
    )


def odds_ratios(reference: Reference) -> pd.DataFrame:
    """A ratio of 1.0053 for each gram must not read as 1.01."""
    with np.errstate(all="ignore"):
        logs = reference.quantile([0.5, 0.025, 0.975]).T
        needed = np.nan_to_num(2 - np.floor(np.log10(logs[:, 2] - logs[:, 1])))
        rows = zip(np.exp(logs), needed.clip(3, 15).astype(int), strict=True)
    texts = [[f"{ratio:.{digits}g}" for ratio in row] for row, digits in rows]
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


def scores(result: Comparison) -> list[pd.DataFrame]:
    """The evidence, and any leave-one-out: in one table they would be too wide for paper."""
    table = result.table.dropna(axis="columns", how="all")
    of_loo = table.filter(regex="^(loo|pareto)")
    return [table.drop(columns=of_loo.columns), *([of_loo] if "loo" in of_loo else [])]


def by_scale(found: Sensitivity, kind: str) -> pd.DataFrame:
    """A row for each model, since there may be many, and a page has more room downwards."""
    table = found.log_evidence.map("{:.3f}".format).replace("nan", "-")
    return table.T.rename(columns="× {:g}".format).rename_axis(index=kind)
