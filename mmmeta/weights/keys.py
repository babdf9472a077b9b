"""Any known file's tensor names -> ours.

Ours are those of a whole model: `backbone.*`, and for a classifier `neck.*` and `head.fc.*`.
"""

import re
from collections.abc import Callable, Collection, Sequence

from mmmeta.utils.errors import UserError
from mmmeta.weights.files import StateDict

STEM = "stem.conv.weight"

Rules = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]

# Left by DistributedDataParallel and torch.compile, at any depth.
_WRAPPERS = re.compile(r"(^|(?<=\bbackbone\.))((module|_orig_mod)\.)+")

_BACKBONE: Rules = [
    # The authors' PoolFormer and ShiftViT
    (r"patch_embed\.proj\.", "stem.conv."),
    (r"patch_embed\.norm\.", "stem.post_norm."),
    (r"norm([0246])\.", lambda m: f"out_norms.{int(m[1]) // 2}."),
    # ShiftViT downsamples at the end of a stage, we at the start of the next.
    (r"layers\.(\d)\.downsample\.norm\.", lambda m: f"stages.{int(m[1]) + 1}.downsample.pre_norm."),
    (r"layers\.(\d)\.downsample\.reduction\.", lambda m: f"stages.{int(m[1]) + 1}.downsample.conv."),
    (r"layers\.(\d)\.blocks\.", r"stages.\1.blocks."),
    # The authors' baselines
    (r"downsample_layers\.0\.", "stem."),
    (r"downsample_layers\.(\d)\.", r"stages.\1.downsample."),
    (r"stages\.(\d)\.(?=\d)", r"stages.\1.blocks."),
    # timm, whose feature extractors say stages_0
    (r"stem\.norm\.", "stem.post_norm."),
    (r"stages[._](\d)\.downsample\.norm\.", r"stages.\1.downsample.pre_norm."),
    (r"stages_(\d)\.", r"stages.\1."),
    # transformers
    (r"(poolformer\.)?encoder\.patch_embeddings\.0\.projection\.", "stem.conv."),
    (r"(?:poolformer\.)?encoder\.patch_embeddings\.(\d)\.projection\.", r"stages.\1.downsample.conv."),
    (r"(?:poolformer\.)?encoder\.block\.(\d)\.", r"stages.\1.blocks."),
    # Ours
    (r"(stem|stages|out_norms)\.", r"\1."),
]
_IN_A_BLOCK: Rules = [
    (r"token_mixer\.", "mixer."),
    (r"(layer|res)_scale([12])\.scale$", r"\1_scale_\2"),
    (r"before_norm\.", "norm1."),
    (r"after_norm\.", "norm2."),
    (r"output\.conv([12])\.", r"mlp.fc\1."),
]
_CLASSIFIER: Rules = [
    (r"norm\.", "neck.norm."),
    (r"head(\.fc)?\.fc1\.", "neck.fc."),
    (r"head\.fc\.norm\.", "neck.hidden_norm."),
    (r"(head(\.fc)?\.fc2|head|classifier)\.(?=weight$|bias$)", "head.fc."),
]
_POINTWISE = re.compile(r"backbone\..*\.(mlp\.fc|mixer\.pwconv)[12]\.weight")


def in_our_names(state: StateDict, source: object) -> StateDict:
    """Rename the tensors. Keys that no rule knows, such as those of a detector's heads, stay as they are."""
    keys = [_WRAPPERS.sub("", key) for key in state]
    is_whole_model = any(key.startswith("backbone.") for key in keys)
    backbone_rules = [*_network_rules(keys), *_BACKBONE]
    classifier_rules = _classifier_rules(keys)
    renamed = {}
    for key, tensor in zip(keys, state.values(), strict=True):
        name = _apply(classifier_rules, key)
        if name is None and (key.startswith("backbone.") or not is_whole_model):
            name = _in_the_backbone(backbone_rules, key.removeprefix("backbone."))
        if name is None:
            is_stray = not is_whole_model and not is_classifier(key)  # loading reports these
            name = f"backbone.{key}" if is_stray else key
        if tensor.ndim == 2 and _POINTWISE.fullmatch(name):
            tensor = tensor[:, :, None, None]  # a linear layer and a 1 x 1 convolution differ only in shape
        renamed[name] = tensor
    if len(renamed) < len(state):
        raise UserError(f"{source} holds the same tensor under two names, so its meaning is unclear.")
    return renamed


def _in_the_backbone(rules: Rules, key: str) -> str | None:
    name = _apply(rules, key)
    if name is None:
        return None
    block = re.fullmatch(r"(stages\.\d\.blocks\.\d+\.)(.*)", name)
    if block:
        name = block[1] + (_apply(_IN_A_BLOCK, block[2]) or block[2])
    return f"backbone.{name}"


def _apply(rules: Rules, key: str) -> str | None:
    for pattern, replacement in rules:
        if re.match(pattern, key):
            return re.sub(pattern, replacement, key, count=1)
    return None


def _network_rules(keys: Collection[str]) -> Rules:
    """Return the rules for PoolFormer's one list of stages, downsampling and any position embedding."""
    matches = (re.fullmatch(r"(?:backbone\.)?network\.(\d)\.pos_embed", key) for key in keys)
    embeddings = [int(match[1]) for match in matches if match]

    def stage(match: re.Match[str]) -> str:
        return f"stages.{(int(match[1]) - sum(index < int(match[1]) for index in embeddings) + 1) // 2}."

    return [
        (r"network\.(\d)\.proj\.", lambda m: stage(m) + "downsample.conv."),
        (r"network\.(\d)\.(?=pos_embed)", stage),
        (r"network\.(\d)\.", lambda m: stage(m) + "blocks."),
    ]


def _classifier_rules(keys: Collection[str]) -> Rules:
    if any(key.startswith("backbone.") for key in keys):
        # mmpretrain keeps the classifier's norm in the backbone, under the name of a dense output norm.
        final_norm = [(r"backbone\.norm6\.", "neck.norm.")] if "head.fc.weight" in keys else []
        return [*final_norm, *((rf"backbone\.{pattern}", new) for pattern, new in _classifier_names(keys))]
    return _classifier_names(keys)


def _classifier_names(keys: Collection[str]) -> Rules:
    # `head.norm` is the final norm in timm, and the hidden layer's in the authors' files.
    hidden = any(key.endswith("head.fc1.weight") for key in keys)
    norm = (r"head\.norm\.", "neck.hidden_norm." if hidden else "neck.norm.")
    return [*_CLASSIFIER, norm, (r"head\.fc\.(?=weight$|bias$)", "head.fc.")]


def backbone_part(state: StateDict) -> StateDict:
    return {
        key.removeprefix("backbone."): value for key, value in state.items() if key.startswith("backbone.")
    }


def is_classifier(key: str) -> bool:
    return key.startswith(("neck.norm.", "neck.fc.", "neck.hidden_norm.", "head.fc."))


def output_norm_of(key: str) -> str | None:
    """Return the stage whose output norm one of our keys belongs to, if any."""
    match = re.fullmatch(r"(?:backbone\.)?out_norms\.([0-3])\.(weight|bias)", key)
    return match[1] if match else None
