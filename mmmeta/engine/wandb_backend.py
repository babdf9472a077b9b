"""Weights & Biases gets the config, the losses and the scores, and nothing else."""

from typing import Any

from mmengine import visualization
from mmengine.config import Config
from mmengine.visualization.vis_backend import force_init_env

# By default it would also send the script, the git state, the console, the packages and the machine's load.
_NOTHING_ELSE = {
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "console": "off",
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class WandbVisBackend(visualization.WandbVisBackend):
    def __init__(self, save_dir: str, init_kwargs: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(save_dir, {"settings": _NOTHING_ELSE, **(init_kwargs or {})}, **options)

    @force_init_env
    def add_config(self, config: Config, **options: Any) -> None:
        """Upload the config alone. MMEngine's own also uploads every .py file below the current folder."""
        self._wandb.config.update(config.to_dict(), allow_val_change=True)
