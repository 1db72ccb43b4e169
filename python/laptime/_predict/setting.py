"""The GPUs to predict for, and the trained model to do it with."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from laptime import _core
from laptime._predict.prediction import Prediction

SHIPPED_MODEL = Path(__file__).with_name("gpus.model")


@functools.cache
def shipped_model() -> _core.Model:
    return _core.Model(SHIPPED_MODEL)


def load_model(path: _core._Path | None) -> _core.Model:
    """A user's file holds only what it changes."""
    return shipped_model() if path is None else shipped_model().overlaid(_core.Model(os.path.expanduser(path)))


def load_catalogue(path: _core._Path | None) -> _core.Catalogue:
    catalogue = _core.Catalogue()
    if path := path or os.environ.get("LAPTIME_GPUS"):
        catalogue.add_table(os.path.expanduser(path))
    return catalogue


class Setting:
    def __init__(
        self,
        gpus: Sequence[str],
        catalogue: _core._Path | None,
        model_file: _core._Path | None,
        prices: Mapping[str, float],
        dtype: str | None,
    ) -> None:
        if not gpus:
            raise ValueError("name at least one GPU; `laptime predict gpus` lists them")
        self.catalogue = load_catalogue(catalogue)
        self.gpus = [self.catalogue.name_of(str(name)) for name in gpus]
        for name, price in prices.items():
            self.catalogue.set_price(name, float(price))
        self.dtype = None if dtype is None else _core.type_name(dtype)
        self._model = load_model(model_file)

    def predict(
        self, job: _core.Job, core_mhz: float | None = None, memory_mhz: float | None = None, eager: bool = False
    ) -> Prediction:
        return Prediction(job.predict(self.catalogue, self.gpus, self._model, self.dtype, core_mhz, memory_mhz, eager))
