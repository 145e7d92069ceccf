"""Peaks that are relabellings of each other: where to look for them, and how to name them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bayesgauge.targets.density import Density

_MOST_LABELS = 12
_SAME_VALUE = 0.1  # of the largest difference between two peaks


def relabellings(density: Density, position: np.ndarray) -> np.ndarray:
    """Return the positions at which two neighbouring labels have changed places.

    The labels are those of all axes of one length, as a mixture's weights, means and sds have.
    """
    layout = density.model.layout
    theta = density.to_parameters(position[None])[0]
    swapped = [theta[order] for order in _swaps([each.shape for each in layout.variables])]
    if not swapped:
        return np.empty((0, density.size))
    positions = density.to_positions(np.array(swapped))
    return positions[np.isfinite(positions).all(axis=1)]


def _swaps(shapes: list[tuple[int, ...]]) -> Iterator[np.ndarray]:
    for length in sorted({n for shape in shapes for n in shape if 2 <= n <= _MOST_LABELS}):
        for first in range(length - 1):
            labels, orders, start = np.arange(length), [], 0
            labels[[first, first + 1]] = first + 1, first
            for shape in shapes:
                order = np.arange(start, start := start + int(np.prod(shape))).reshape(shape)
                for axis in np.flatnonzero(np.equal(shape, length)):
                    order = order.take(labels, axis)
                orders.append(order.ravel())
            yield np.concatenate(orders)


def are_relabellings(density: Density, peaks: Sequence[np.ndarray]) -> bool:
    """Whether some peak has the same values as the first, in another order."""
    theta = density.to_parameters(np.array(peaks))[:, : density.model.layout.size]
    apart = np.abs(theta[1:] - theta[0]).max(axis=1)
    once_sorted = np.abs(np.sort(theta[1:]) - np.sort(theta[0])).max(axis=1)
    return bool(np.any(once_sorted < _SAME_VALUE * apart))


def note_on_peaks(density: Density, peaks: Sequence[np.ndarray]) -> tuple[str, ...]:
    if len(peaks) == 1:
        return ()
    note = f"The posterior has {len(peaks)} separate peaks."
    if are_relabellings(density, peaks):
        note += (
            " Peaks are relabellings of each other, so means and sds average over the labels, "
            "and a fit that keeps to one labelling will differ from them."
        )
    return (note,)


def too_many_peaks(density: Density, peaks: Sequence[np.ndarray]) -> str:
    reason = f"The posterior has {len(peaks)} peaks or more, too many to be sure of finding all."
    if are_relabellings(density, peaks):
        return f"{reason} They include relabellings of each other, which an ordering would remove."
    return reason
