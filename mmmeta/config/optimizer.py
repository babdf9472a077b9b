"""The frameworks' constructors for layer-wise decay know only their own backbones."""

from mmengine.config import Config

from mmmeta.config.files.reading import has_our_backbone
from mmmeta.utils.nodes import value_at

_STOCK = (
    "LearningRateDecayOptimizerConstructor",
    "LayerDecayOptimizerConstructor",
    "LearningRateDecayOptimWrapperConstructor",
)


def use_our_layer_decay(cfg: Config) -> None:
    wrapper = cfg.get("optim_wrapper") or {}
    if has_our_backbone(cfg) and str(wrapper.get("constructor")).rpartition(".")[2] in _STOCK:
        wrapper["constructor"] = "mmmeta.LayerDecay"


def keep_stored_layer_decay(cfg: Config) -> None:
    """Have a run that was saved with no `rules` keep its stage-wise decay, which ignored `num_layers`."""
    settings = value_at(cfg, "optim_wrapper.paramwise_cfg") or {}
    is_ours = value_at(cfg, "optim_wrapper.constructor") == "mmmeta.LayerDecay"
    if (
        is_ours
        and "rules" not in cfg.get("mmmeta", ["rules"])
        and "stage_wise" in settings.get("decay_type", "")
    ):
        settings.pop("num_layers", None)
