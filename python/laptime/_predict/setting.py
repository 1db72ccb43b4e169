"""The GPUs to predict for, and the trained model to do it with."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from laptime import _core
from laptime._predict.prediction import Prediction
from laptime._session import say
from laptime._tables import GPUS, open_table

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
        with open_table(os.path.expanduser(path), GPUS) as table:
            catalogue.add_table(table)
    return catalogue


class Setting:
    def __init__(
        self,
        gpus: Sequence[str],
        catalogue: _core._Path | None,
        model_file: _core._Path | None,
        prices: Iterable[tuple[str, float]],
        dtype: str | None,
    ) -> None:
        if not gpus:
            raise ValueError("name at least one GPU; `laptime predict gpus` lists them")
        self.catalogue = load_catalogue(catalogue)
        self.gpus = [self.catalogue.name_of(str(name)) for name in gpus]
        self._set_prices(prices)
        self.dtype = None if dtype is None else _core.type_name(dtype)
        self._model = load_model(model_file)

    def _set_prices(self, prices: Iterable[tuple[str, float]]) -> None:
        given: dict[str, float] = {}
        for name, price in prices:
            self.catalogue.set_price(name, float(price))
            gpu = self.catalogue.name_of(name)
            if given.setdefault(gpu, price) != price:
                raise ValueError(f"{gpu} has two prices, {given[gpu]} and {price}; give one")
        if unused := [gpu for gpu in given if gpu not in self.gpus]:
            say(f"the price of {', '.join(unused)} is unused, since the prediction is for {', '.join(self.gpus)}")

    def predict(
        self, job: _core.Job, core_mhz: float | None = None, memory_mhz: float | None = None, eager: bool = False
    ) -> Prediction:
        return Prediction(job.predict(self.catalogue, self.gpus, self._model, self.dtype, core_mhz, memory_mhz, eager))
