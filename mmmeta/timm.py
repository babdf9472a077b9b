"""`import mmmeta.timm` gives timm each backbone as `mmmeta_NAME`, and as `NAME` where that is free."""

from collections.abc import Callable
from functools import partial
from typing import Any

from timm.layers import SelectAdaptivePool2d
from timm.models import (
    adapt_input_conv,
    build_model_with_cfg,
    is_model,
    register_model,
    resolve_pretrained_cfg,
)
from timm.models._features import feature_take_indices
from torch import Tensor, nn

from mmmeta.models import ClassifierNeck, MetaFormer
from mmmeta.models.backbones.identify import names_that_fit
from mmmeta.models.backbones.norms import init_normal
from mmmeta.models.backbones.variants import ARCHS
from mmmeta.weights.catalogue import PUBLISHED
from mmmeta.weights.keys import STEM, is_classifier
from mmmeta.weights.loading import read_weights, require_fit, require_same_model

Indices = int | list[int] | None

default_cfgs: dict[str, dict[str, Any]] = {}  # `register_model` looks here


class Classifier(nn.Module):
    """The authors' classifier, with timm's methods. Its tensors have the names of our `cls_` configs."""

    def __init__(
        self,
        name: str,
        weights: str | None,
        num_classes: int = 1000,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.backbone = MetaFormer(name, in_channels=in_chans, out_norm=False, **options)
        self.num_features = self.backbone.out_channels[-1]
        self.neck = ClassifierNeck(name, self.num_features, options.get("norm"), drop_rate)
        self.head_hidden_size = self.neck.out_channels
        self.head = nn.ModuleDict()
        self.feature_info = [
            {"num_chs": channels, "reduction": stride, "module": f"backbone.stages.{index}"}
            for index, (channels, stride) in enumerate(
                zip(self.backbone.out_channels, self.backbone.out_strides, strict=True)
            )
        ]
        self.reset_classifier(num_classes, global_pool)
        if weights:
            self._load(weights)

    def _load(self, source: str) -> None:
        """Load whole. Only the last layer may be new, or the classifier if the file has none."""
        state = read_weights(source)
        wanted = self.state_dict()
        stem = f"backbone.{STEM}"
        state_to_load = {
            key: value
            for key, value in state.items()
            if key.startswith("backbone.") and ".out_norms." not in key
        }
        if any(map(is_classifier, state)):
            same_classes = len(state.get("head.fc.weight", ())) == self.num_classes
            state_to_load |= {
                k: v for k, v in state.items() if is_classifier(k) and (same_classes or k.startswith("neck."))
            }
        if stem in state_to_load and state_to_load[stem].shape[1] == 3:
            state_to_load[stem] = adapt_input_conv(self.backbone.in_channels, state_to_load[stem])
        parts = {"backbone", *(key.partition(".")[0] for key in state_to_load)}
        wanted = {key: value for key, value in wanted.items() if key.partition(".")[0] in parts}
        require_fit(state_to_load, wanted, source, str(self.backbone.name), partial(names_that_fit, state))
        require_same_model(self.backbone.name, source, partial(names_that_fit, state))
        self.load_state_dict(state_to_load, strict=False)

    def get_classifier(self) -> nn.Module:
        return self.head["fc"]

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        if global_pool is not None:
            self.global_pool = SelectAdaptivePool2d(pool_type=global_pool)
            if self.global_pool.feat_mult() != 1:
                raise ValueError(f"global_pool={global_pool!r} would change the classifier's width.")
        self.num_classes = num_classes
        self.head["fc"] = nn.Identity()
        if num_classes:
            self.head["fc"] = fc = nn.Linear(self.head_hidden_size, num_classes).to(
                self.backbone.stem.conv.weight
            )
            init_normal(fc)

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        for stage in self.backbone.stages:
            vars(stage)["with_cp"] = enable

    def no_weight_decay(self) -> set[str]:
        return {name for name, _ in self.named_parameters() if name.endswith("pos_embed")}

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        stage = r"^backbone\.stages\.(\d+)"
        layers = [(rf"{stage}\.(?:downsample|pos_embed)", (0,)), (rf"{stage}\.blocks\.(\d+)", None)]
        return {"stem": r"^backbone\.stem", "blocks": stage if coarse else layers}

    def forward_intermediates(
        self,
        x: Tensor,
        indices: Indices = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """Return the stages' features. As in timm's own MetaFormers, `norm` changes nothing."""
        if output_fmt != "NCHW":
            raise ValueError(f"output_fmt must be NCHW, not {output_fmt!r}.")
        taken, last = feature_take_indices(len(self.backbone.stages), indices)
        stages = sorted({*taken, last if stop_early or intermediates_only else len(self.backbone.stages) - 1})
        features = dict(zip(stages, self.backbone.features(x, stages), strict=True))
        chosen = [features[index] for index in taken]
        return chosen if intermediates_only else (features[stages[-1]], chosen)

    def prune_intermediate_layers(
        self, indices: Indices = 1, prune_norm: bool = False, prune_head: bool = True
    ) -> list[int]:
        taken, last = feature_take_indices(len(self.backbone.stages), indices)
        if prune_head or last < len(self.backbone.stages) - 1:
            self.reset_classifier(0, "")
            self.neck.kind = "norm_first"
            self.neck.norm = nn.Identity()
            self.neck.fc = self.neck.hidden_norm = None  # type: ignore[assignment]
            self.num_features = self.head_hidden_size = self.backbone.out_channels[last]
        del self.backbone.stages[last + 1 :]
        return taken

    def forward_features(self, x: Tensor) -> Tensor:
        return self.backbone.features(x, [len(self.backbone.stages) - 1])[0]

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = self.neck.features(x, self.global_pool)
        if not self.global_pool.is_identity():
            x = x.flatten(1)
        return x if pre_logits else self.head["fc"](x)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


def _entry_point(name: str, alias: str) -> Callable[..., nn.Module]:
    def create(pretrained: bool = False, **options: Any) -> nn.Module:
        given = resolve_pretrained_cfg(
            alias, options.get("pretrained_cfg"), options.get("pretrained_cfg_overlay")
        )
        source = given.file or (given.hf_hub_id and f"hf://{given.hf_hub_id}") or given.url or name
        options.setdefault("feature_cfg", {"feature_cls": "getter", "out_indices": (0, 1, 2, 3)})
        # timm's own loader would accept missing tensors whenever the number of classes differs.
        build = partial(Classifier, name, str(source) if pretrained else None)
        return build_model_with_cfg(build, alias, pretrained=False, **options)

    create.__name__ = alias
    return create


def _register(name: str, alias: str) -> None:
    family, _, size = name.partition("_")
    larger = size in ("m36", "m48", "pppa_s12", "ppaa_s12", "ppff_s12")
    first_paper = 0.95 if larger else 0.9
    crop_shares = {"shiftvit": 0.875, "poolformer": first_paper, "metaformer": first_paper}
    published = PUBLISHED.get(name)
    default_cfgs[alias] = {
        "url": published.url if published else "",
        "license": published.licence.lower() if published else None,
        "crop_pct": crop_shares.get(family, 1.0),
        "pool_size": (7, 7),
        "first_conv": "backbone.stem.conv",
        "classifier": "head.fc",
    }
    register_model(_entry_point(name, alias))


for _name in ARCHS:
    for _alias in (f"mmmeta_{_name}", _name):
        if not is_model(_alias):
            _register(_name, _alias)
