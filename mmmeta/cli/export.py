"""Write a whole model as one safetensors or ONNX file."""

from argparse import ArgumentParser, Namespace

from mmmeta.cli.arguments import add_run_arguments, given_flags
from mmmeta.utils.console import new_console, say, table
from mmmeta.utils.wording import amount


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)


def run(args: Namespace) -> None:
    from mmmeta import api

    exported = api.export(args.run, checkpoint=args.checkpoint, **given_flags(args))
    file = exported.file
    if not exported.outputs:
        say(f"Wrote {file}, {file.stat().st_size / 1e6:.1f} MB. It serves as RUN, and as --weights.")
        return
    detections = "" if exported.compared is None else f", with {amount(exported.compared, 'detection')}"
    agrees = "In float32, ONNX Runtime agreed" if args.half or args.int8 else "ONNX Runtime agrees"
    say(
        f"Wrote {file}: image -> {', '.join(exported.outputs)}. "
        f"{agrees} with PyTorch at two sizes and on a blank image{detections}."
    )
    if exported.measured:
        heading = ("on the validation images", "MB", "images a second", exported.score_name)
        rows = [
            (name, f"{size / 1e6:.2f}", f"{score.images_a_second:.1f}", f"{score.value:.3f}")
            for name, size, score in exported.measured
        ]
        new_console().print(table(heading, rows))
