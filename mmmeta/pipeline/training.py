"""A training run. New, fine-tuned and resumed runs take the same steps, from different starts."""

from mmmeta.datasets.cache import caching
from mmmeta.engine.machine.ranks import all_or_none
from mmmeta.flags import Flags
from mmmeta.pipeline.outcome import Outcome, report
from mmmeta.pipeline.recipe import write_recipe
from mmmeta.pipeline.running import on_the_console, run_training
from mmmeta.pipeline.start import claim_work_dir, find_start, locked, read_dataset


def train(config: str | None, flags: Flags, began: float) -> Outcome:
    """Train a model. --minutes count from `began`, by `time.monotonic`."""
    with on_the_console() as console, caching():
        start = find_start(config, flags)  # its config, its weights, and what those say of their data
        with all_or_none():
            dataset = read_dataset(start)
            out = claim_work_dir(start, dataset)
            recipe = write_recipe(start, dataset, began)  # the config that is saved
            with locked(start):
                result = run_training(start, dataset, recipe, out, console)  # on this machine
                return report(result, out, began)
