"""Trying one strategy after another, until one has the posterior."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgauge.references.advice import advice
from bayesgauge.references.any_density import integrate_any_density
from bayesgauge.references.closed_form import from_closed_form
from bayesgauge.references.logistic import integrate_margins
from bayesgauge.references.multilevel.strategy import integrate_multilevel
from bayesgauge.references.parts import DEFAULT_ERROR, WORST_USEFUL_ERROR, Parts, Request
from bayesgauge.references.reasons import Final, Postponed, Reason
from bayesgauge.references.sampled.strategy import sample_any_density
from bayesgauge.references.selection import select
from bayesgauge.support.budget import Budget, OutOfTime, time_limit
from bayesgauge.support.errors import UnreliableReferenceError
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge_models.core.capabilities import HasGuards
from bayesgauge_models.core.limits import require_at_most
from bayesgauge_models.core.snapshot import Snapshot

MAX_PARAMETERS = 10_000

type Strategy = Callable[[Snapshot, Request], Parts | Reason]

# The most accurate first.
STRATEGIES: list[Strategy] = [
    from_closed_form,
    integrate_margins,
    integrate_multilevel,
    integrate_any_density,
    sample_any_density,
]


def find_posterior(model: Snapshot, request: Request) -> Parts:
    if (size := len(model.unconstrained_names)) > MAX_PARAMETERS:
        require_at_most("parameters", size, MAX_PARAMETERS, advice(model))
    if isinstance(model, HasGuards):
        model.require_integrable()
    strategies = [sample_any_density] if request.method == "sampling" else STRATEGIES
    queue, reasons = [(strategy, False) for strategy in strategies], list[Reason]()
    with ONE_BLAS_THREAD, time_limit(request.max_seconds, request.progressbar) as budget:
        for strategy, was_postponed in queue:
            leads = tuple(each.leads for each in reasons if each.leads is not None)
            found = _attempt(
                strategy, model, replace(request, was_postponed=was_postponed, leads=leads), budget
            )
            if isinstance(found, Parts):
                return found
            reasons.append(found)
            # If a good answer is not good enough, those that follow would do no better.
            is_good = found.error < WORST_USEFUL_ERROR
            if is_good or isinstance(found, Final) or budget.seconds_left < 0:
                break
            if isinstance(found, Postponed):
                queue.append((strategy, True))
    raise _refusal(reasons, model)


def _attempt(
    strategy: Strategy, model: Snapshot, request: Request, budget: Budget
) -> Parts | Reason:
    budget.reach(np.inf, "")
    try:
        found = strategy(model, request)
    except Reason as reason:
        return reason
    except OutOfTime:
        words = f"The {request.max_seconds:g} seconds of max_seconds ran out while {budget.stage}."
        return Reason(f"{words} {budget.reached or 'Allow more.'}", budget.error)
    if isinstance(found, Reason):
        return found
    reported = select(found, list(request.reported)) if request.reported else found
    error, needed = float(reported.errors.max()), request.accuracy or DEFAULT_ERROR
    return found if error <= needed else Reason.short_of(needed, error, found.method)


def _refusal(reasons: list[Reason], model: Snapshot) -> UnreliableReferenceError:
    """What matters is what ended the search and who came closest, or else all that was said."""
    given = [reason for reason in reasons if str(reason)]
    closest = min(given, key=lambda reason: reason.error)
    if closest.error < 1 or isinstance(given[-1], Final):
        given = [
            each for each in given if isinstance(each, Final) or each.error == closest.error < 1
        ]
    sentences = list(dict.fromkeys(re.split(r"(?<=\.) ", " ".join(map(str, given)))))
    if closest.error < 1:  # past one sd, an answer says nothing at all
        sentences.append("Pass an accuracy= that you can accept.")
    return UnreliableReferenceError(" ".join([*sentences, advice(model)]), closest.error)
