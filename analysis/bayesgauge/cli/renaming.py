"""Giving another tool's variables the model's names, as --variables and --noise-sd say."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import xarray as xr

from bayesgauge.draws import read_draws
from bayesgauge.draws.weights import language_of, lookalikes
from bayesgauge_models.core.arguments import listed, one_of
from bayesgauge_models.core.layout import Layout, Variable


def under_model_names(
    tree: xr.DataTree, layout: Layout, names: list[str] | None, noise_sd: str | None
) -> xr.DataTree:
    posterior = tree["posterior"].to_dataset()
    present = list(map(str, posterior.data_vars))
    if noise_sd is not None:
        posterior["noise_var"] = posterior[one_of("variable", noise_sd, present)] ** 2
    if names is not None:
        names = [*names, "noise_var"] if noise_sd is not None else names
        posterior = _renamed(posterior, names, layout)
    else:
        stems = {str(name).partition("[")[0] for name in posterior}
        if missing := [name for name in layout.columns if name.partition("[")[0] not in stems]:
            raise ValueError(
                f"The draws lack {listed(missing)}; they hold {listed(present)}. Say which of them "
                f"are {listed(layout.names)} with --variables, and name a noise sd with --noise-sd."
            )
    kept = {name: tree[name].to_dataset() for name in tree.children if name == "sample_stats"}
    return xr.DataTree.from_dict({"posterior": posterior, **kept})


def _renamed(posterior: xr.Dataset, names: list[str], layout: Layout) -> xr.Dataset:
    """The values of ``names`` are, in turn, the model's parameters. Labels must agree."""
    present = list(map(str, posterior))
    theirs = [
        Variable(name)  # one element, such as beta[age]
        if "[" in name
        else Variable.of(name, posterior[one_of("variable", name, present)])
        for name in names
    ]
    given = Layout(tuple(theirs))
    if len(set(names)) < len(names) or given.size != layout.size:
        raise ValueError(
            f"{listed(names)} hold {len(set(given.names))} values, but the model has "
            f"{layout.size} parameters: {listed(layout.names)}."
        )
    source = Layout(tuple(_labelled_as(layout, given.columns[v.name], v) for v in theirs))
    try:
        draws = read_draws(posterior[[n for n in present if _is_among(n, names)]], source)
    except ValueError as error:
        raise ValueError(f"{error} --variables also takes elements, as in beta[age].") from None
    renamed = draws.by_walker(layout.to_dataset).drop_vars(["chain", "draw"])
    beside = lookalikes(posterior, [*names, *layout.columns])
    renamed = renamed.assign({name: posterior[name].variable for name in beside})
    return renamed.assign_attrs({"written_by": by} if (by := language_of(posterior)) else {})


def _is_among(name: str, names: list[str]) -> bool:
    return name in names or any(each.startswith(f"{name}[") for each in names)


def _labelled_as(layout: Layout, span: slice, theirs: Variable) -> Variable:
    """Their variable, with the labels of the model's parameters that it stands for."""
    for ours in layout.variables:
        if layout.columns[ours.name] == span and len(ours.dims) == len(theirs.dims):
            return replace(ours, name=theirs.name)
    if len(theirs.dims) != 1:
        return theirs
    labels: tuple[Hashable, ...] = tuple(layout.labels[span])
    # Numbers that label a part of our vector say nothing of the positions in theirs.
    are_words = all(isinstance(label, str) for label in labels)
    return replace(theirs, labels=(labels,)) if are_words else theirs
