"""Checkpoints that survive a kill at any moment. MMEngine deletes the old one first, and writes in place."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from mmmeta.config.files import stored
from mmmeta.engine import work_dir
from mmmeta.engine.runner import bare_model
from mmmeta.engine.scalars import check_losses
from mmmeta.registry import HOOKS
from mmmeta.utils.errors import UserError
from mmmeta.utils.saving import Folder
from mmmeta.weights.files import read_checkpoint
from mmmeta.weights.loading import not_finite

Meta = dict[str, Any]


def use_safe_checkpoints(cfg: Config) -> None:
    """Put our checkpoint hook in place. The user's own, or one that writes to remote storage, stays."""
    hooks = cfg.get("default_hooks") or {}
    saving = hooks.get(
        "checkpoint", {"type": "CheckpointHook", "interval": 1, "by_epoch": "max_epochs" in cfg.train_cfg}
    )
    if saving and saving.get("type") == "CheckpointHook" and "://" not in str(saving.get("out_dir")):
        cfg.default_hooks = {**hooks, "checkpoint": {**saving, "type": "mmmeta.SafeCheckpointHook"}}


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """`every_iters` also saves within the epochs of a schedule in epochs."""

    def __init__(self, every_iters: int = 0, **options: Any) -> None:
        super().__init__(**options)
        self.every_iters = every_iters

    @cached_property
    def out(self) -> Folder:
        return work_dir.opened(Path(self.out_dir))

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        super().after_train_iter(runner, batch_idx, data_batch, outputs)
        if self.by_epoch and self.every_n_train_iters(runner, self.every_iters):
            self.save_iteration(runner, runner.iter + 1)

    def save_iteration(self, runner: Runner, iters: int) -> None:
        self._save(runner, f"iter_{iters}.pth", {"epoch": runner.epoch, "iter": iters})

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: Meta) -> None:
        self._save(runner, self.filename_tmpl.format(step), meta)

    @master_only
    def _save(self, runner: Runner, name: str, meta: Meta) -> None:
        options = {"save_optimizer": self.save_optimizer, "save_param_scheduler": self.save_param_scheduler}
        path = self._write(runner, name, meta, **options)
        self.last_ckpt = str(path.absolute())
        home = self.out if Path(runner.work_dir) == self.out.path else Folder(Path(runner.work_dir))
        if runner.cfg.get("resume"):  # it was followed, whoever wrote it
            home.adopt([stored.POINTER])
        home.write(stored.POINTER, self.last_ckpt)
        if self.max_keep_ckpts > 0:
            older = [
                old for old, iters in self._saved(runner).items() if old != path and iters <= meta["iter"]
            ]
            for old in older[::-1][self.max_keep_ckpts - 1 :]:
                self.out.remove(old.name)

    def _saved(self, runner: Runner) -> dict[Path, int]:
        """Return the checkpoints on disk and their iterations, oldest first."""
        lengths = {"iter_{}.pth": 1, self.filename_tmpl: len(runner.train_dataloader) if self.by_epoch else 1}
        iterations = {}
        for template, length in lengths.items():
            pattern = r"(\d+)".join(map(re.escape, re.split("{.*}", template)))
            for path in Path(self.out_dir).iterdir():
                match = re.fullmatch(pattern, path.name)
                if match:
                    iterations[path] = int(match[1]) * length
        return dict(sorted(iterations.items(), key=lambda item: item[1]))

    @master_only
    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, Any]) -> None:
        if self.save_best and "auto" in self.key_indicators:
            self._init_rule(self.rules, [next(iter(metrics))])
        if self.save_best:
            for key in self.key_indicators:
                if key not in metrics:
                    continue
                start = f"best_{key}_".replace("/", "_")
                name = start + self.filename_tmpl.format(runner.epoch if self.by_epoch else runner.iter)
                # The score is kept in the file itself, so it cannot disagree with what a kill left on disk.
                earlier = [path for path in Path(self.out_dir).iterdir() if _same_series(path.name, name)]
                scores = [_comparable_score(path, runner.cfg) for path in earlier]
                # Of two with one score, the later has trained for longer.
                if not any(
                    score is not None and self.is_better_than[key](score, metrics[key]) for score in scores
                ):
                    meta = {"epoch": runner.epoch, "iter": runner.iter, "best_score": float(metrics[key])}
                    best = self._write(runner, name, meta, save_optimizer=False, save_param_scheduler=False)
                    for path in set(earlier) - {best}:
                        self.out.remove(path.name)

    def _write(self, runner: Runner, name: str, meta: Meta, **options: bool) -> Path:
        check_losses(runner)
        broken = not_finite(bare_model(runner).state_dict())
        if broken:
            raise UserError(
                f"{broken[0]} is not finite at iteration {meta['iter']}, so nothing was saved. Lower the "
                "learning rate (--lr), then --resume."
            )
        path = Path(self.out_dir, name)
        with self.out.writing(name) as partial:
            runner.save_checkpoint(str(path.parent), partial.name, meta=meta, **options)
        return path


def _comparable_score(best: Path, cfg: Config) -> float | None:
    """Return the best checkpoint's score, unless the run has since been resumed on other data."""
    meta = read_checkpoint(best)["meta"]
    data = str((cfg.get("mmmeta") or {}).get("data"))
    saved_data = meta.get("mmmeta", {}).get("settings", {}).get("mmmeta.data", data)
    return meta.get("best_score") if saved_data == data else None


def _same_series(name: str, other: str) -> bool:
    return len({re.sub(r"\d+(?=\D*$)", "", item) for item in (name, other)}) == 1
