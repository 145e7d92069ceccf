"""The Python files among the outside data, whose folder BAYESGAUGE_REFERENCE_DATA names."""

import importlib.util
import os
import sys
from functools import cache
from pathlib import Path


@cache
def outside_module(path):
    file = Path(os.environ["BAYESGAUGE_REFERENCE_DATA"]) / path
    spec = importlib.util.spec_from_file_location(f"outside_{file.stem}", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
