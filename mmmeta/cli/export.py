"""Write a model as one ONNX file, and check that file against PyTorch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmmeta.cli.arguments import add_run_arguments, flags_from
from mmmeta.cli.console import say, speaker
from mmmeta.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--backbone-only", action="store_true", help="a backbone's name as RUN implies it")


def run(args: Namespace) -> None:
    from mmmeta.inference.export import sources, writing
    from mmmeta.runtime.host_output import capture_host_output
    from mmmeta.saving import NamedFile

    if args.out.suffix != ".onnx":
        raise UserError(f"--out {args.out} must end in .onnx.")
    writing.require_onnx()
    out = NamedFile(args.out, writing.is_onnx, overwrite=args.overwrite)
    with capture_host_output(speaker()):
        graph, metadata, files = sources.prepare(
            args.run, args.checkpoint, flags_from(args), args.backbone_only
        )
        compared = writing.export(graph, out, metadata, files)
    objects = f", with {compared} detections" if "boxes" in graph.outputs else ""
    say(
        f"Wrote {args.out}: image -> {', '.join(graph.outputs)}. ONNX Runtime agrees with PyTorch at two "
        f"sizes and on a blank image{objects}."
    )
