"""Each tracker's run: how to log to it, how to find the user's, and how to make one."""

from __future__ import annotations

import itertools
import os
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from laptime import _core
from laptime._hooks import observe_calls, when_imported

if TYPE_CHECKING:
    from laptime._hooks import Undo

TRACKERS = ("mlflow", "wandb", "tensorboard")


class Run(Protocol):
    @property
    def name(self) -> str: ...
    def log(self, series: list[_core._Point]) -> None: ...
    def summarize(self, summary: list[_core._Point], *, is_last: bool) -> None: ...


class Listener(Protocol):
    def found(self, run: Run) -> None: ...
    def ended(self, run: Run) -> None: ...
    def wake(self, *, wait: bool) -> None: ...
    def finish_first_at_exit(self) -> None: ...


class MlflowRun:
    def __init__(self, client: Any, run_id: str) -> None:
        self._client, self._id = client, run_id
        self.name = f"MLflow run {run_id}"

    def log(self, series: list[_core._Point]) -> None:
        from mlflow.entities import Metric

        # It takes only some characters in a name, and a thousand values at a time.
        metrics = [Metric(re.sub(r"[^\w./ -]", "_", key), value, ns // 10**6, step) for key, ns, step, value in series]
        for first in range(0, len(metrics), 1000):
            self._client.log_batch(self._id, metrics=metrics[first : first + 1000], synchronous=True)

    def summarize(self, summary: list[_core._Point], *, is_last: bool) -> None:
        if is_last:
            self.log(summary)


class WandbRun:
    """In the user's run it never commits a row, since that would move the steps that the user logs to."""

    def __init__(self, run: Any, *, is_ours: bool = False) -> None:
        self._run, self._is_ours = run, is_ours
        self.name = f"W&B run {run.id}"

    def log(self, series: list[_core._Point]) -> None:
        if not self._is_ours:
            self._run.log({key: value for key, _, _, value in series}, commit=False)
            return
        self._run.define_metric("laptime/*", step_metric="laptime/time_s")
        for ns, points in itertools.groupby(series, lambda point: point[1]):
            self._run.log({key: value for key, _, _, value in points} | {"laptime/time_s": (ns - series[0][1]) / 1e9})

    def summarize(self, summary: list[_core._Point], *, is_last: bool) -> None:
        self._run.summary.update({key: value for key, _, _, value in summary})


class TensorBoardRun:
    """It has a folder of its own, since TensorBoard stops reading a file once a newer one lies beside it."""

    def __init__(self, folder: str) -> None:
        self.name = folder
        self._file = os.path.join(folder, f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.laptime")

    def log(self, series: list[_core._Point]) -> None:
        os.makedirs(self.name, exist_ok=True)
        with open(self._file, "ab") as file:
            file.write(_core.tensorboard_records(series, file.tell() == 0))

    def summarize(self, summary: list[_core._Point], *, is_last: bool) -> None:
        if is_last:
            self.log(summary)


def active_run(tracker: str) -> Run | None:
    """It imports nothing, and asks no server."""
    if tracker == "wandb" and (run := getattr(sys.modules.get("wandb"), "run", None)) is not None:
        return WandbRun(run)
    # MLflow keeps the active run for each thread, and only this function sees them all.
    find = getattr(sys.modules.get("mlflow.tracking.fluent"), "_get_latest_active_run", None)
    if tracker == "mlflow" and find is not None and (run := find()) is not None:
        return MlflowRun(sys.modules["mlflow"].MlflowClient(), run.info.run_id)
    return None


def watch_runs(tracker: str, listener: Listener) -> list[Undo]:
    """Tells the listener of the runs that the program logs to, also through Lightning's or the Trainer's loggers."""
    undos: list[Undo] = []

    def observe(module: str, owner: str, method: str, action: Callable[..., None]) -> None:
        def patch(imported: Any) -> None:
            if hasattr(getattr(imported, owner, None), method):
                undos.append(observe_calls(getattr(imported, owner), method, action))

        undos.append(when_imported(module, patch))

    def logs_to_mlflow(client: Any, run_id: str, *_args: object, **_named: object) -> None:
        listener.found(MlflowRun(client, run_id))

    def ends_mlflow(client: Any, run_id: str, *_args: object, **_named: object) -> None:
        listener.ended(MlflowRun(client, run_id))

    def finishes_wandb(run: Any, *_args: object, **_named: object) -> None:
        if run is sys.modules["wandb"].run:
            listener.found(WandbRun(run))
            listener.wake(wait=True)
            listener.ended(WandbRun(run))

    def writes_events(writer: Any, *_args: object, **_named: object) -> None:
        folder = os.fspath(getattr(writer, "_logdir", None) or writer.log_dir)
        if not folders and "://" not in folder:
            folders.append(folder)
            listener.found(TensorBoardRun(os.path.abspath(os.path.join(folder, "laptime"))))

    folders: list[str] = []
    if tracker == "mlflow":
        for method in ("log_metric", "log_param", "log_batch"):
            observe("mlflow.tracking.client", "MlflowClient", method, logs_to_mlflow)
        observe("mlflow.tracking.client", "MlflowClient", "set_terminated", ends_mlflow)
    elif tracker == "wandb":
        observe("wandb.sdk.wandb_run", "Run", "__init__", lambda *_, **__: listener.finish_first_at_exit())
        for method in ("finish", "_finish"):
            observe("wandb.sdk.wandb_run", "Run", method, finishes_wandb)
    else:
        observe("tensorboard.summary.writer.event_file_writer", "EventFileWriter", "add_event", writes_events)
        observe("tensorboardX.event_file_writer", "EventFileWriter", "add_event", writes_events)
        observe("keras.src.callbacks.tensorboard", "TensorBoard", "set_model", writes_events)
    if tracker != "tensorboard":
        undos.append(when_imported(tracker, lambda _: listener.wake(wait=False)))
    return undos


@contextmanager
def run_for_export(tracker: str, recording: _core.Recording, place: str | None) -> Iterator[Run]:
    """The active one, or else the one that the tracker's variables name, or else a new one."""
    name = os.path.basename(os.path.abspath(recording.path)).removesuffix(".lap")
    if place is None and (run := active_run(tracker)) is not None:
        yield run
    elif tracker == "tensorboard":
        yield TensorBoardRun(os.path.join(place or "runs", name))
    elif tracker == "wandb":
        import wandb

        with wandb.init(name=None if "WANDB_RUN_ID" in os.environ else name, dir=place) as made:
            yield WandbRun(made, is_ours=True)
    else:
        import mlflow

        client = mlflow.MlflowClient(place)
        if run_id := os.environ.get("MLFLOW_RUN_ID"):
            yield MlflowRun(client, run_id)
            return
        run_id = client.create_run(_mlflow_experiment(client), run_name=name).info.run_id
        yield MlflowRun(client, run_id)
        client.set_terminated(run_id)


def _mlflow_experiment(client: Any) -> str:
    if not (name := os.environ.get("MLFLOW_EXPERIMENT_NAME")):
        return os.environ.get("MLFLOW_EXPERIMENT_ID", "0")
    known = client.get_experiment_by_name(name)
    return str(known.experiment_id if known is not None else client.create_experiment(name))


def export_run(tracker: str, recording: _core.Recording, place: str | None, time_range: _core._TimeRange = None) -> str:
    """Gives the run's name."""
    try:
        with run_for_export(tracker, recording, place) as run:
            run.log(recording.tracked_series(time_range))
            run.summarize(recording.tracked_summary(time_range), is_last=True)
            return run.name
    except ModuleNotFoundError as error:
        raise OSError(f"{tracker} needs the {error.name} package; run `pip install {error.name}`") from None
    except Exception as error:  # each client has errors of its own
        raise OSError(f"cannot log to {tracker} ({first_line(error)})") from None


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
