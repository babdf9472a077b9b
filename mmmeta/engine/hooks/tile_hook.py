"""The hook by which a saved config remembers its tiles."""

from contextlib import ExitStack

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.config.tiling import Tiling
from mmmeta.engine.runner import bare_model
from mmmeta.engine.tiled_prediction import TiledStep
from mmmeta.registry import HOOKS
from mmmeta.tasks import task_of
from mmmeta.utils.replacing import replaced


@HOOKS.register_module()
class Tiles(Hook):
    """Validation and tests work on pieces of `tile` pixels, which are enlarged by `scale`."""

    shapes_the_evaluation = True

    def __init__(self, tile: int, scale: float = 1.0) -> None:
        self.tiling = Tiling(tile, scale)
        self._from_now_on = ExitStack()

    def before_run(self, runner: Runner) -> None:
        self._from_now_on.close()  # a runner may train and then test
        model = bare_model(runner)
        for name in ("val_step", "test_step"):
            step = TiledStep(model, getattr(model, name), task_of(runner.cfg), self.tiling)
            self._from_now_on.enter_context(replaced(model, name, step))
