"""The engines' side of a race: settings on the first line of input, then work on each line."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[Any], Any]


def trimmed(ids: Any) -> Any:
    """An array of ids without the rows and columns that only give its bucket one shape."""
    real = ids != 0
    return ids[: int(real.any(1).sum()), : int(real.any(0).sum())]


def serve(start: Callable[..., tuple[Work, dict[str, Any]]]) -> None:
    """`start` takes the settings, and returns the function to time and facts to report."""
    work, facts = start(**json.loads(sys.stdin.readline()))
    print(json.dumps(facts), flush=True)
    for line in sys.stdin:
        task = json.loads(line)
        started = time.perf_counter()
        result = work(task)
        print(json.dumps([time.perf_counter() - started, result]), flush=True)
