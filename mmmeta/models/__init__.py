from mmmeta.models.backbones import MetaFormer, PoolFormer, ShiftViT, create_backbone
from mmmeta.models.classifier import ClassifierNeck

__all__ = ["ClassifierNeck", "MetaFormer", "PoolFormer", "ShiftViT", "create_backbone"]
