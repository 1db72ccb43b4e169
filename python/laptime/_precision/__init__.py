"""`tune_precision` and `PrecisionPlan`. Neither imports PyTorch before it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from laptime._precision.plan import PrecisionPlan


def tune_precision(
    model: Any,
    inputs: Any,
    tolerance: float = 1e-2,
    objective: Literal["time", "energy"] = "time",
    *,
    check_inputs: Any = None,
    precisions: Iterable[str] | None = None,
    training: bool = False,
    loss: Callable[..., Any] | None = None,
    error: Callable[[Any, Any], float] | None = None,
    costs: Mapping[str, Any] | None = None,
) -> PrecisionPlan:
    """Finds the cheapest precision for each layer of a PyTorch model that keeps its error within `tolerance`.

    `inputs` is one batch (a tensor, a tuple of arguments or a dict of keywords) or a list of batches. Part of it is
    kept back to check the plan, unless there are `check_inputs`. The error is relative to the same model in float64,
    or `error(output, reference)`. With `training`, the gradients of `loss(output)` count too; a
    `loss(output, target)` gets each batch's last part. `costs` takes the place of
    measuring: `{layer: {precision: cost}}`, or `{precision: cost per FLOP}`.

    It works on a copy. Use the result's `apply(model)`.
    """
    if not (isinstance(tolerance, int | float) and 0 < tolerance < float("inf")):
        raise ValueError(f"the tolerance is {tolerance!r}, but must be a number above 0, such as 0.01 for 1%")
    if objective not in ("time", "energy"):
        raise ValueError(f'the objective is {objective!r}, but must be "time" or "energy"')
    if loss is not None and not training:
        raise ValueError("a loss is used for the gradients; add training=True")
    from laptime._precision.accuracy import Task
    from laptime._precision.tuner import tune

    return tune(model, inputs, check_inputs, Task(training, loss, error), tolerance, objective, precisions, costs)
