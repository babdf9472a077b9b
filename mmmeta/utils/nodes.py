"""Find things in the frameworks' configs."""

from collections.abc import Iterator
from typing import Any

from mmengine.config import Config, ConfigDict

SPLITS = ("train", "val", "test")


def walk(node: Any) -> Iterator[ConfigDict]:
    """Yield every dict at or below `node`, parents first."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk(child)


def loaders(cfg: Config, splits: tuple[str, ...] = SPLITS) -> dict[str, ConfigDict]:
    return {split: cfg[f"{split}_dataloader"] for split in splits if cfg.get(f"{split}_dataloader")}


def datasets(loader: ConfigDict) -> list[ConfigDict]:
    """Return the data sets that read files, without the wrappers that repeat or join them."""

    def leaves(dataset: ConfigDict) -> list[ConfigDict]:
        children = dataset.get("datasets") or ([dataset.dataset] if "dataset" in dataset else [])
        if children:
            return [leaf for child in children for leaf in leaves(child)]
        return [dataset]

    return leaves(loader.dataset)


def every_dataset(cfg: Config, splits: tuple[str, ...] = SPLITS) -> list[tuple[str, ConfigDict]]:
    return [(split, item) for split, loader in loaders(cfg, splits).items() for item in datasets(loader)]


def type_of(node: ConfigDict) -> str:
    """Return a node's type without its scope."""
    return str(node.get("type", "")).rpartition(".")[2]


def value_at(node: Any, key: str) -> Any:
    """Return the setting under a dotted key, or None."""
    for name in key.split("."):
        node = node.get(name) if hasattr(node, "get") else None
    return node


def keyed(node: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Yield `node` and all that lies below it, each with the dotted key that --cfg-options would take."""
    yield key, node
    if isinstance(node, dict | list | tuple):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from keyed(child, f"{key}.{name}")


def is_from_timm(backbone: Any) -> bool:
    return type_of(backbone or {}) in ("TimmBackbone", "TimmViT")
