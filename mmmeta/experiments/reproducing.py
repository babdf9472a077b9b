"""Score a published model on the user's copy of its data, and judge it against the published score."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.device import get_device

from mmmeta import api
from mmmeta.config.files import stored
from mmmeta.config.published import SCORES, why_not_the_whole_set
from mmmeta.ops import self_test
from mmmeta.utils.errors import UserError, suggestion
from mmmeta.utils.shipped import shipped_configs
from mmmeta.weights import zoo

PATH_TOLERANCE = 0.1  # in points, between the kernels' score and the plain path's


@dataclass
class Reproduction:
    model: zoo.Model
    measured: dict[str, float] = field(default_factory=dict)  # in percent, by the published scores' names
    plain: dict[str, float] = field(default_factory=dict)  # the same without the kernels
    why_no_verdict: str | None = None
    error: str | None = None
    kernel_fault: str | None = None

    def matches(self, name: str) -> bool:
        return round(abs(self.measured[name] - self.model.scores[name]), 6) <= SCORES[name].tolerance

    def paths_agree(self, name: str) -> bool:
        return round(abs(self.measured[name] - self.plain[name]), 6) <= PATH_TOLERANCE

    @property
    def has_failed(self) -> bool:
        differs = self.why_no_verdict is None and not all(map(self.matches, self.measured))
        return bool(self.error) or differs or not all(map(self.paths_agree, self.plain))


def published_model(config: str, weights: str | None) -> zoo.Model:
    """`weights` choose among a config's publishers by name. A file is taken for the authors' own."""
    name = Path(config.removeprefix("mmmeta::")).name.removesuffix(".py")
    model = zoo.models().get(name)
    if model is None:
        raise UserError(
            f"{config} is not a shipped config.{suggestion(name, zoo.models())} See `mmmeta list configs`."
        )
    path = Path(config).expanduser()
    if path.is_file() and path.read_bytes() != shipped_configs()[model.config].read_bytes():
        raise UserError(
            f"{config} differs from the shipped config of that name. Score it with `mmmeta test`."
        )
    for other in zoo.models().values():
        if weights and (other.config, other.weights) == (model.config, weights):
            return other
    if not model.scores:
        raise UserError(
            f"{name} has no published score to compare with. `mmmeta list configs` shows those that do."
        )
    if not (weights or model.weights):
        raise UserError(
            f"the authors published no weights for {name}. Give a file of your own with --weights."
        )
    return model


def reproduce(model: zoo.Model, weights: str | None, folder: Path, flags: dict[str, Any]) -> Reproduction:
    result = Reproduction(model)
    checkpoint = weights or model.weights
    try:
        result.measured = _scores(model, checkpoint, folder / model.name, flags)
        result.why_no_verdict = why_not_the_whole_set(model, stored.history_in(folder / model.name)[-1])
        if has_kernels():
            result.kernel_fault = self_test.fault()
            plain = {**flags, "cfg_options": {"model.backbone.fused": False}}
            result.plain = _scores(model, checkpoint, folder / f"{model.name}_plain", plain)
    except UserError as error:  # the other configs still get their turn
        result.error = str(error)
    return result


def has_kernels() -> bool:
    return get_device() == "cuda"


def _scores(
    model: zoo.Model, checkpoint: str | None, folder: Path, flags: dict[str, Any]
) -> dict[str, float]:
    metrics = api.evaluate(f"mmmeta::{model.config}", checkpoint, work_dir=folder, **flags).metrics
    return {name: metrics[SCORES[name].key] * SCORES[name].to_percent for name in model.scores}
