"""Write a whole model as one safetensors or ONNX file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmmeta.cli.arguments import add_run_arguments, flags_from, number
from mmmeta.cli.console import new_console, say, speaker, table
from mmmeta.errors import UserError

_ONNX_ONLY = ("backbone_only", "dynamic_batch", "half", "int8")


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
    onnx.add_argument(
        "--max-loss",
        type=number(0, 100),
        default=2.0,
        metavar="POINTS",
        help="of the validation score, out of 100, that those three may cost (default: %(default)g)",
    )
    onnx.add_argument("--data", type=Path, metavar="PATH", help="for that score (default: the run's data)")


def run(args: Namespace) -> None:
    from mmmeta.inference.export import forms
    from mmmeta.runtime.host_output import capture_host_output

    source, chosen = (
        (args.run, args.checkpoint, flags_from(args), args.out),
        {key: vars(args)[key] for key in _ONNX_ONLY},
    )
    if args.out.suffix == ".safetensors":
        if name := next((key for key in chosen if chosen[key]), None):
            raise UserError(f"--{name.replace('_', '-')} is for an .onnx file.")
        with capture_host_output(speaker()):
            forms.write_safetensors(*source)
        return say(
            f"Wrote {args.out}, {args.out.stat().st_size / 1e6:.1f} MB. It serves as RUN, and as --weights."
        )
    if args.out.suffix != ".onnx":
        raise UserError(f"--out {args.out} must end in .safetensors or .onnx.")
    with capture_host_output(speaker()):
        done = forms.write_onnx(*source, forms.Form(**chosen, max_loss=args.max_loss))
    objects = f", with {done.compared} detections" if "boxes" in done.outputs else ""
    agrees = "In float32, ONNX Runtime agreed" if args.half or args.int8 else "ONNX Runtime agrees"
    say(
        f"Wrote {args.out}: image -> {', '.join(done.outputs)}. "
        f"{agrees} with PyTorch at two sizes and on a blank image{objects}."
    )
    if done.measured:
        rows = [
            (name, f"{size / 1e6:.2f}", f"{score.images_a_second:.1f}", f"{score.value:.3f}")
            for name, size, score in done.measured
        ]
        new_console().print(
            table(("on the validation images", "MB", "images a second", done.score_name), rows)
        )
