"""What the studies share: running cases on every core, and printing Markdown."""

import itertools
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from scipy import stats
from threadpoolctl import threadpool_limits


def on_all_cores(function, cases):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(
        mp_context=context, initializer=threadpool_limits, initargs=(1,)
    ) as pool:
        return list(pool.map(function, cases))


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def method_and_words():
    """From the command line: the reference's method, which --sampling chooses, and the rest."""
    words = [word for word in sys.argv[1:] if word != "--sampling"]
    return "sampling" if "--sampling" in sys.argv else "auto", words


def rate(events):
    """A count, with the exact 95% interval of its rate."""
    count, total = int(sum(events)), len(events)
    low, high = stats.binomtest(count, total).proportion_ci(0.95)
    return f"{count} ({low:.2%} to {high:.2%})"


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
