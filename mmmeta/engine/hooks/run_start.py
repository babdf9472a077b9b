"""Save a run's config once the run has really started, and tell its checkpoints about the data."""

from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.datasets import cache
from mmmeta.engine import work_dir
from mmmeta.utils.saving import Folder


class RunStart(Hook):
    priority = "HIGHEST"

    def __init__(self, out: Folder, data_facts: dict[str, Any]) -> None:
        self.out = out
        self.data_facts = data_facts
        self.saved_text = ""

    def before_train(self, runner: Runner) -> None:
        cache.forget()  # the data sets have been built
        self._save_config(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        meta = checkpoint["meta"]
        meta["dataset_meta"] = {**meta.get("dataset_meta", {}), **self.data_facts}
        self._save_config(runner)  # a loop may have changed its length

    def _save_config(self, runner: Runner) -> None:
        if is_main_process() and runner.cfg.pretty_text != self.saved_text:
            self.saved_text = runner.cfg.pretty_text
            work_dir.save_config(self.out, self.saved_text, runner.timestamp)
