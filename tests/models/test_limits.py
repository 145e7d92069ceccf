import subprocess
import sys

import pytest

# Each would need far more than the cap, so a MemoryError shows a check that comes too late.
SCRIPT = """
import resource
import numpy as np
import bayesgauge as bg

def huge(*shape):
    return np.broadcast_to(0.5, shape)

coin, line = bg.BetaBinomial(6, 9), bg.LinearRegression([1, 2, 4], [1, 3, 2], noise_var=1)
bg.nuts, bg.metropolis, bg.validate, bg.plots, bg.sbc, bg.benchmark
with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in (
    lambda: bg.LinearRegression(huge(10**9, 1), huge(10**9)),
    lambda: bg.LogisticRegression(huge(10**5, 10**5), huge(10**5)),
    lambda: bg.LogisticRegression(huge(10**6, 400), huge(10**6)),
    lambda: bg.PolynomialRegression([1, 2], [1, 2], 10**9),
    lambda: bg.select_degree([1, 2], [1, 2], range(10**12)),
    lambda: coin.sample_prior(10**10),
    lambda: bg.reference(coin).sample(10**10),
    lambda: bg.reference(line).predict(huge(10**9)),
    lambda: bg.nuts(coin, draws=10**10),
    lambda: bg.metropolis(coin, tune=10**10),
    lambda: bg.laplace(coin, draws=10**10),
    lambda: bg.validate(coin, max_draws=10**12),
    lambda: bg.sbc(coin, replicates=10**10),
    lambda: bg.benchmark(coin, repeats=10**10),
    lambda: bg.plots.posterior(line, grid=10**6),
):
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is set through /proc")
def test_input_past_a_limit_is_refused_before_allocating():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout.count("over the limit") == SCRIPT.count("lambda:"), done.stdout + done.stderr
