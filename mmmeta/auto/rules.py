"""What a plan is chosen from, beside the data and the budget."""

from collections.abc import Mapping
from dataclasses import dataclass

from mmmeta.models.backbones.arch import STRIDES


@dataclass(frozen=True)
class Rules:
    """The limits within which a plan is chosen. A config states them as `plan_rules`."""

    max_size: int
    max_size_on_gpu: int
    length: Mapping[str, int]  # `epochs`, kept between `min_iters` and `max_iters`
    pretrained_length: Mapping[str, int] | None = None
    follow_budget: bool = False  # whether little time shrinks the input and freezes a pretrained backbone
    max_size_in_a_hurry: int | None = None  # with little time, unless `pretrained_size` applies
    pretrained_size: int | None = None  # what pretrained weights want; small images are enlarged towards it
    reuse: int = 1  # the steps that train on one batch while the backbone stands still
    follow_objects: bool = False  # size and strides suit the objects; otherwise images keep their size
    crop_share: float = 1.0  # of the size, for square crops
    whole_images: bool = False  # each is scaled to the data's usual proportions, and never cropped
    strides: tuple[int, ...] = ()  # those that the model needs, whatever the objects call for
    anchor_strides: tuple[int, int] | None = None  # of the first and the last level that has anchors
    batch_size: int | None = None  # if it is fixed
    cpu_batch_sizes: tuple[int, int] = (4, 32)  # otherwise, the least and the most
    caches_features: bool = False  # whether the config can train on a transformer's cached features
    augments: bool = True  # False where the config's own pipeline stays


@dataclass(frozen=True)
class StartingModel:
    """The model that the config and --weights ask for."""

    strides: tuple[int, ...] = STRIDES  # of the backbone's stages
    widths: tuple[int, ...] = (64, 128, 320, 512)
    name: str | None = None
    pretrained: bool = False
    small: bool = False  # the backbone is one of the small ones
    replaceable: bool = False  # nobody chose the backbone, so a small one may take its place
    new_heads: bool = True
    parameters: int = 12_000_000  # of the backbone
    new_bands: bool = False  # the images have bands that its weights have never seen
    token_width: int | None = None  # of a plain vision transformer
    is_pooled: bool = False  # that gives only its embedding of the whole image

    @property
    def can_freeze(self) -> bool:
        """A small backbone costs no more than its head, and knows too little to stand still."""
        return self.pretrained and not self.small and not self.new_bands
