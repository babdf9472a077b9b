"""From a command's CONFIG or RUN to the config as it was written."""

from importlib.util import find_spec
from pathlib import Path

from mmengine.config import Config

from mmmeta.config import stored
from mmmeta.config.flags import Flags
from mmmeta.config.reading import find_config, read_config
from mmmeta.errors import UserError
from mmmeta.weights.catalogue import PUBLISHED


def open_config(path: Path, flags: Flags, training: bool) -> Config:
    cfg = read_config(path)
    if (scope := cfg.get("default_scope")) and find_spec(scope) is None:
        extra = "all,cls" if scope == "mmpretrain" else "all"
        raise UserError(
            f'{path.name} needs {scope}, which is missing. In mmmeta\'s folder: pip install ".[{extra}]"'
        )
    if not cfg.get(loader := "train_dataloader" if training else "test_dataloader"):
        raise UserError(f"{path} has no {loader}.")
    if path.name == stored.CONFIG and stored.is_saved_run(path.parent):  # wherever it is now
        cfg.work_dir = str(path.parent)
    name = f"{path.stem}_{flags.backbone}" if flags.backbone else path.stem
    cfg.work_dir = cfg.get("work_dir") or str(Path("work_dirs", name))
    return cfg


def open_run(run: str, checkpoint: str | None, flags: Flags) -> Config:
    """`run` is a work directory, or a config that comes with a `checkpoint`. That becomes `load_from`."""
    folder = Path(run).expanduser()
    if folder.is_dir() and not (folder / stored.CONFIG).is_file():
        raise UserError(f"{folder} is not a work directory: it has no {stored.CONFIG}.")
    config = folder / stored.CONFIG if folder.is_dir() else find_config(run)
    if folder.is_dir():
        checkpoint = checkpoint or str(stored.last_checkpoint(folder) or "")
    if not checkpoint:
        raise UserError(f"there is no checkpoint to evaluate for {run}: name one with --checkpoint FILE.")
    if "://" not in checkpoint and checkpoint not in PUBLISHED and not Path(checkpoint).expanduser().exists():
        raise UserError(f"the checkpoint {checkpoint} is not a file.")
    cfg = open_config(config, flags, training=False)
    cfg.load_from = checkpoint
    if folder.is_dir():
        cfg.work_dir = str(folder)
    return cfg
