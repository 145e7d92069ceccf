"""How one strategy hands on to the next."""

import numpy as np
import pytest

import bayesgauge as bg
from bayesgauge.references import strategies
from bayesgauge.references.closed_form import from_closed_form
from bayesgauge.references.reasons import Final, Postponed, Reason
from bayesgauge.support.budget import current_budget

COIN = bg.BetaBinomial(6, 9)


@pytest.fixture
def reference_by(monkeypatch):
    def reference(*listed, **options):
        monkeypatch.setattr(strategies, "STRATEGIES", listed)
        return bg.reference(COIN, **options)

    return reference


def returning(reason):
    return lambda model, request: reason


def test_a_reason_that_is_raised_midway_hands_on_its_leads(reference_by):
    def failing(model, request):
        raise Reason("Too rough.", leads=np.ones((1, 1)))

    def following(model, request):
        assert np.array_equal(request.leads, [[[1]]])
        return from_closed_form(model, request)

    assert reference_by(failing, following).method == "closed form (beta)"


def test_a_postponed_strategy_runs_after_all_the_others(reference_by):
    order = []

    def slow(model, request):
        order.append("slow")
        return Postponed() if request.may_postpone else from_closed_form(model, request)

    reference_by(slow, lambda model, request: order.append("quick") or Reason("No."))
    assert order == ["slow", "quick", "slow"]


@pytest.mark.parametrize(
    ("reasons", "words"),
    [
        ([Reason(), Reason("First."), Reason("Second.")], "First. Second. Draws"),
        ([Reason("First."), Final("Improper."), from_closed_form], "Improper. Draws"),
        ([Reason("Far.", 0.5), Reason("None."), Reason("Near.", 0.1)], "Near. Pass an accuracy="),
    ],
)
def test_a_refusal_gives_the_reasons_that_matter(reference_by, reasons, words):
    with pytest.raises(bg.UnreliableReferenceError) as refusal:
        reference_by(*(each if callable(each) else returning(each) for each in reasons))
    assert str(refusal.value).startswith(words)
    assert type(refusal.value) is bg.UnreliableReferenceError


def test_the_clock_ends_the_search_and_names_the_stage(reference_by):
    def endless(model, request):
        current_budget().begin("counting")
        while True:
            current_budget().spend(1)

    with pytest.raises(bg.UnreliableReferenceError, match="max_seconds ran out while counting"):
        reference_by(endless, from_closed_form, max_seconds=0.01)


@pytest.mark.parametrize("option", [{"method": "nuts"}, {"max_seconds": 0}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        bg.reference(COIN, **option)
