"""Read a config file with the plan that suits a run."""

from dataclasses import asdict
from pathlib import Path

from mmengine.config import Config

from mmmeta.auto.budget import budget_here
from mmmeta.auto.plan import Plan, choose_plan
from mmmeta.auto.rules import Rules, StartingModel
from mmmeta.auto.statistics import DataStatistics, measure
from mmmeta.config.data.data_paths import split_of
from mmmeta.config.files.reading import drop_planning, read_file
from mmmeta.datasets.images.image_files import find_images
from mmmeta.datasets.info import DatasetInfo
from mmmeta.flags import Flags
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import datasets

_MANY_IMAGES = 1_000_000  # stands for a data set that only its framework can read


def rules_in(file: Path) -> Rules:
    try:
        return Rules(**read_file(file).get("plan_rules", {}))
    except TypeError as error:
        raise UserError(f"the plan_rules in {file} are wrong: {str(error).partition('() ')[2]}.") from error


def read_with_plan(
    file: Path, cfg: Config, info: DatasetInfo, start: StartingModel, flags: Flags
) -> tuple[Config, Plan]:
    """Choose a plan for the data of `cfg`, say why, and return the recipe that `file` then gives."""
    rules = rules_in(file)
    if info.summaries:
        statistics = measure(info, task_of(cfg), checks_flips=not flags.augment)
    else:
        statistics = DataStatistics(_count_images(cfg), num_classes=len(info.classes))
    plan, reasons = choose_plan(statistics, budget_here(flags), rules, start, flags)
    recipe = read_file(file, asdict(plan))
    if recipe.plan != asdict(plan):
        raise UserError(
            f"{file} sets `plan`, which mmmeta fills in. Use a flag such as --size, or write the value where "
            "the config uses it."
        )
    drop_planning(recipe)
    for line in reasons:
        note(line)
    return recipe, plan


def let_blocks_start(backbone: Config) -> None:
    """Raise PoolFormer's LayerScale, which at 1e-5 keeps new blocks idle for most of a short run."""
    if backbone.get("type") == "mmmeta.PoolFormer":
        backbone.setdefault("layer_scale", 0.1)


def _count_images(cfg: Config) -> int:
    split = split_of(task_of(cfg), "train", datasets(cfg.train_dataloader)[0])
    return len(find_images(split.images)) if split else _MANY_IMAGES
