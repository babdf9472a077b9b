"""Write a model as one ONNX file, and check that file against PyTorch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmmeta.cli.arguments import add_run_arguments, flags_from
from mmmeta.cli.console import new_console
from mmmeta.engine.host_output import capture_host_output
from mmmeta.engine.opening import open_run
from mmmeta.engine.predictor import Predictor
from mmmeta.errors import UserError
from mmmeta.models import MetaFormer
from mmmeta.models.variants import ARCHS
from mmmeta.weights.keys import output_norm_of
from mmmeta.weights.loading import read_weights


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--backbone-only", action="store_true", help="a backbone's name as RUN implies it")


def run(args: Namespace) -> None:
    from mmmeta.engine.export import graphs, writing  # needs torchvision, which the base install lacks

    if args.out.suffix != ".onnx":
        raise UserError(f"--out {args.out} must end in .onnx.")
    writing.require_onnx()
    console = new_console()
    with capture_host_output(lambda line: console.print(line, soft_wrap=True)):
        graph: graphs.Graph
        metadata: dict[str, Any]
        if args.run in ARCHS and not Path(args.run).is_dir():
            graph, metadata, files = graphs.Backbone(_backbone(args.run, args.checkpoint or args.run)), {}, []
        else:
            cfg = open_run(args.run, args.checkpoint, flags_from(args))
            predictor = Predictor(cfg, "cpu")  # where ONNX Runtime checks it
            model, files = predictor.model, writing.sample_files(cfg)
            metadata = {"resize": writing.resize_rule(cfg)}
            if args.backbone_only and not isinstance(model.backbone, MetaFormer):
                raise UserError(
                    f"--backbone-only is for mmmeta's backbones, not a {type(model.backbone).__name__}."
                )
            if args.backbone_only:
                graph = graphs.Backbone(model.backbone, model.data_preprocessor)
            else:
                graph = graphs.graph_for(model)
                metadata |= {"classes": predictor.classes, "category_ids": predictor.category_ids}
        compared = writing.export(graph, args.out, metadata, files)
    objects = f", with {compared} detections" if "boxes" in graph.outputs else ""
    console.print(
        f"Wrote {args.out}: image -> {', '.join(graph.outputs)}. ONNX Runtime agrees with PyTorch at two "
        f"sizes and on a blank image{objects}.",
        soft_wrap=True,
    )


def _backbone(name: str, weights: str) -> MetaFormer:
    """It has the output norms that the weights have."""
    normed = sorted({int(stage) for key in read_weights(weights) if (stage := output_norm_of(key))})
    init_cfg = {"type": "Pretrained", "checkpoint": weights}
    backbone = MetaFormer(name, out_indices=normed or range(4), out_norm=bool(normed), init_cfg=init_cfg)
    backbone.init_weights()
    return backbone
