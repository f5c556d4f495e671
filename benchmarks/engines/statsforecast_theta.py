"""statsforecast's Theta, from histories to deciles."""

from typing import Any

import numpy as np
from statsforecast.models import Theta

from benchmarks.engines import Work, serve

_DECILES = ("lo-80", "lo-60", "lo-40", "lo-20", "mean", "hi-20", "hi-40", "hi-60", "hi-80")


def start(threads: int) -> tuple[Work, dict[str, Any]]:
    def forecast(task: dict[str, Any]) -> Any:
        model, deciles = Theta(season_length=task["season"]), []
        for history in task["histories"]:
            found = model.forecast(np.array(history), task["horizon"], level=[20, 40, 60, 80])
            deciles.append(np.stack([found[name] for name in _DECILES], axis=1).tolist())
        return deciles

    return forecast, {}


serve(start)
