"""The model zoo: each shipped config with its size, and with its published scores and weights.

`model-index.yml` and the metafiles that it names hold these facts, in the form that `mim` reads.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mmmeta.utils.shipped import shipped_root

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times as fast, where it was compiled


@dataclass(frozen=True)
class Model:
    name: str
    config: str  # its name; one config may have models from several publishers
    description: str
    backbone: str
    dataset: str
    parameters: int
    macs: int
    input_size: str
    scores: Mapping[str, float]  # the publisher's, in percent
    publisher: str | None  # of the scores
    address: str | None  # of the weights
    weights: str | None  # their name for --weights
    log: str | None

    @property
    def scores_in_words(self) -> str:
        return ", ".join(f"{value} {name}" for name, value in self.scores.items())


def read_listing(name: str) -> Any:
    return yaml.load((shipped_root() / name).read_bytes(), _LOADER)


@cache
def models() -> dict[str, Model]:
    """Return them by name. The model that has its config's name is the authors' own."""
    metafiles = map(read_listing, read_listing("model-index.yml")["Import"])
    return {entry["Name"]: _model(entry) for metafile in metafiles for entry in metafile["Models"]}


def _model(entry: Mapping[str, Any]) -> Model:
    metadata = entry["Metadata"]
    scores = {}
    for result in entry.get("Results", ()):
        scores.update(result["Metrics"])
    return Model(
        name=entry["Name"],
        config=Path(entry["Config"]).stem,
        description=metadata["Description"],
        backbone=metadata["Backbone"],
        dataset=metadata["Training Data"],
        parameters=metadata["Parameters"],
        macs=metadata["FLOPs"],  # OpenMMLab's word for them
        input_size=metadata["Input Size"],
        scores=scores,
        publisher=metadata.get("Scores From"),
        address=entry.get("Weights"),
        weights=metadata.get("Weights Name"),
        log=entry.get("Training Log"),
    )
