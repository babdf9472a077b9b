"""Check that this environment trains correctly, and say what to do if it does not."""

import platform
from argparse import ArgumentParser, Namespace

from rich.console import Console

from mmmeta.utils.console import new_console, table
from mmmeta.utils.errors import UserError
from mmmeta.version import __version__

_INSTALLING = (
    "With no mmcv of your own, install mmmeta's extra [all]. Beside a compiled mmcv, run pip install "
    "'mmdet==3.3.*' 'mmsegmentation==1.2.*' ftfy regex. If libGL is missing, run pip install "
    "--force-reinstall --no-deps opencv-python-headless."
)


def add_arguments(parser: ArgumentParser) -> None:
    """Add nothing, since this command takes no arguments."""


def run(args: Namespace) -> None:
    from mmmeta.engine.framework_output import capture_framework_output

    console = new_console()
    with capture_framework_output(console.print):
        failed = _check_parts(console)
        if set(failed) - {"compiler"}:
            raise UserError(f"not working: {', '.join(failed)}. {_INSTALLING}")
        _check_steps(console)
    if failed:
        raise UserError("training works, but the GPU's kernels need a compiler. Its row above says which.")
    console.print("Everything works.")


def _check_parts(console: Console) -> list[str]:
    """Return the names of those that failed."""
    from mmmeta.engine.machine.environment_checks import CHECKS
    from mmmeta.weights.sources import cache_folder

    rows = [("mmmeta", __version__), ("python", platform.python_version())]
    failed = []
    for name, check in CHECKS.items():
        try:
            rows.append((name, check()))
        except Exception as error:  # a broken install can raise anything
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            rows.append((name, f"FAILED: {kind}{error}"))
            failed.append(name)
    console.print(table(("part", "found"), [*rows, ("weights cache", str(cache_folder()))]))
    return failed


def _check_steps(console: Console) -> None:
    from mmmeta.benchmark.trial_steps import trials

    console.print("Training each head for a few steps on small images, beside the plain path in float32.")
    results = list(trials())
    rows = [
        (
            trial.head,
            trial.precision,
            f"{trial.loss_error:.2%}",
            f"{trial.gradient_error:.2%}",
            f"{trial.plain_ms:,.0f}",
            f"{trial.ms:,.0f}",
            "yes" if trial.agrees else "NO",
        )
        for trial in results
    ]
    titles = ("head", "precision", "loss error", "gradient error", "plain ms", "ms", "agrees")
    console.print(table(titles, rows))
    wrong = [f"{trial.head} in {trial.precision}" for trial in results if not trial.agrees]
    if wrong:
        raise UserError(
            f"the fast path differs from the plain one for {', '.join(wrong)}. Please report this output. "
            "Until it is solved, train with --cfg-options model.backbone.fused=False, and without --amp."
        )
