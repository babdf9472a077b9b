"""Find things in the hosts' configs."""

from collections.abc import Iterator
from typing import Any

from mmengine.config import Config, ConfigDict

SPLITS = ("train", "val", "test")


def walk(node: Any) -> Iterator[ConfigDict]:
    """Every dict at or below `node`, parents first."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk(child)


def loaders(cfg: Config, splits: tuple[str, ...] = SPLITS) -> dict[str, ConfigDict]:
    return {split: loader for split in splits if (loader := cfg.get(f"{split}_dataloader"))}


def datasets(loader: ConfigDict) -> list[ConfigDict]:
    """The data sets that read files, without the wrappers that repeat or join them."""

    def leaves(dataset: ConfigDict) -> list[ConfigDict]:
        children = dataset.get("datasets") or ([dataset.dataset] if "dataset" in dataset else [])
        return [leaf for child in children for leaf in leaves(child)] if children else [dataset]

    return leaves(loader.dataset)


def every_dataset(cfg: Config, splits: tuple[str, ...] = SPLITS) -> list[tuple[str, ConfigDict]]:
    return [(split, item) for split, loader in loaders(cfg, splits).items() for item in datasets(loader)]


def kind(node: ConfigDict) -> str:
    """A node's type without its scope."""
    return str(node.get("type", "")).rpartition(".")[2]
