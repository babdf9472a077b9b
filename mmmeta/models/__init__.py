"""Backbones and heads. Importing this registers the backbones, and needs no framework."""

from mmmeta.models.backbones.metaformer import MetaFormer, PoolFormer, ShiftViT, create_backbone
from mmmeta.models.necks.classifier_neck import ClassifierNeck
from mmmeta.models.necks.pooling_neck import PoolingNeck

__all__ = ["ClassifierNeck", "MetaFormer", "PoolFormer", "PoolingNeck", "ShiftViT", "create_backbone"]
