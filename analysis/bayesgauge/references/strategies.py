"""Trying one strategy after another, until one has the posterior."""

from collections.abc import Callable

from bayesgauge.references.any_density import integrate_any_density
from bayesgauge.references.closed_form import from_closed_form
from bayesgauge.references.integrated import require_accuracy
from bayesgauge.references.logistic import integrate_margins
from bayesgauge.references.multilevel.strategy import integrate_multilevel
from bayesgauge.references.parts import Parts, Request
from bayesgauge.references.selection import select
from bayesgauge.support.progress import counting_evaluations
from bayesgauge.support.threads import ONE_BLAS_THREAD
from bayesgauge_models.core.snapshot import Snapshot

# Best first. A strategy returns None if it does not apply, and the last always does.
STRATEGIES: tuple[Callable[[Snapshot, Request], Parts | None], ...] = (
    from_closed_form,
    integrate_margins,
    integrate_multilevel,
    integrate_any_density,
)


def find_posterior(model: Snapshot, request: Request) -> Parts:
    with ONE_BLAS_THREAD, counting_evaluations("Reference", request.progressbar):
        parts = next(filter(None, (strategy(model, request) for strategy in STRATEGIES)))
    reported = select(parts, list(request.reported)) if request.reported else parts
    require_accuracy(parts.method, float(reported.errors.max()), request, model)
    return parts
