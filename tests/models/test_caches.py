"""An install that cannot be written to, for a user with no folder of their own."""

import os
import subprocess
import sys

import numba
import pytest

from bayesgauge_models.core.caches import cached_if_possible


def test_a_function_with_nowhere_to_be_cached_is_still_compiled():
    namespace = {}
    exec(compile("def double(x): return 2 * x", "not a file", "exec"), namespace)
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(namespace["double"])
    assert cached_if_possible(numba.njit)(namespace["double"])(3) == 6


@pytest.mark.long
def test_pytensor_imports_without_a_home(tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder under a file
    own = {name: value for name, value in os.environ.items() if not name.startswith("PYTENSOR")}
    code = "import bayesgauge_models, pytensor; print(pytensor.config.base_compiledir)"
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=own | {"HOME": str(tmp_path / "file" / "home")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "pytensor-" in done.stdout
    assert not os.path.exists(done.stdout.strip())
