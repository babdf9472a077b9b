"""Write a whole model as one safetensors or ONNX file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmmeta.cli.arguments import add_run_arguments, flags_from
from mmmeta.flags import number
from mmmeta.utils.console import new_console, say, speaker, table
from mmmeta.utils.errors import UserError

_ONNX_ONLY = ("backbone_only", "dynamic_batch", "half", "int8", "symmetric")


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.safetensors|FILE.onnx")
    onnx = parser.add_argument_group("ONNX")
    onnx.add_argument("--backbone-only", action="store_true", help="a backbone's name as RUN implies it")
    onnx.add_argument("--dynamic-batch", action="store_true", help="take any number of images at once")
    numbers = onnx.add_mutually_exclusive_group()
    numbers.add_argument("--half", action="store_true", help="float16 layers, for GPUs")
    numbers.add_argument(
        "--int8", action="store_true", help="8-bit convolutions, calibrated on the run's data"
    )
    onnx.add_argument("--symmetric", action="store_true", help="with --int8: the form that TensorRT needs")
    onnx.add_argument(
        "--max-loss",
        type=number(0, 100),
        default=2.0,
        metavar="POINTS",
        help="of the validation score, out of 100, that those three may cost (default: %(default)g)",
    )
    onnx.add_argument("--data", type=Path, metavar="PATH", help="for that score (default: the run's data)")


def run(args: Namespace) -> None:
    if args.symmetric and not args.int8:
        raise UserError("--symmetric is a form of --int8, so it needs that flag.")
    if args.out.suffix == ".safetensors":
        _export_safetensors(args)
    elif args.out.suffix == ".onnx":
        _export_onnx(args)
    else:
        raise UserError(f"--out {args.out} must end in .safetensors or .onnx.")


def _export_safetensors(args: Namespace) -> None:
    from mmmeta.engine.framework_output import capture_framework_output
    from mmmeta.export.forms import write_safetensors

    for name in _ONNX_ONLY:
        if getattr(args, name):
            raise UserError(f"--{name.replace('_', '-')} is for an .onnx file.")
    with capture_framework_output(speaker()):
        write_safetensors(args.run, args.checkpoint, flags_from(args), args.out)
    say(f"Wrote {args.out}, {args.out.stat().st_size / 1e6:.1f} MB. It serves as RUN, and as --weights.")


def _export_onnx(args: Namespace) -> None:
    from mmmeta.engine.framework_output import capture_framework_output
    from mmmeta.export.forms import Form, write_onnx

    form = Form(args.backbone_only, args.dynamic_batch, args.half, args.int8, args.max_loss, args.symmetric)
    with capture_framework_output(speaker()):
        exported = write_onnx(args.run, args.checkpoint, flags_from(args), args.out, form)
    detections = "" if exported.compared is None else f", with {exported.compared} detections"
    agrees = "In float32, ONNX Runtime agreed" if args.half or args.int8 else "ONNX Runtime agrees"
    say(
        f"Wrote {args.out}: image -> {', '.join(exported.outputs)}. "
        f"{agrees} with PyTorch at two sizes and on a blank image{detections}."
    )
    if exported.measured:
        heading = ("on the validation images", "MB", "images a second", exported.score_name)
        rows = [
            (name, f"{size / 1e6:.2f}", f"{score.images_a_second:.1f}", f"{score.value:.3f}")
            for name, size, score in exported.measured
        ]
        new_console().print(table(heading, rows))
