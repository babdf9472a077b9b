"""The forms that a model is exported in, and the checks that each must pass before it is written."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from safetensors import safe_open
from safetensors.torch import save

from mmmeta.config.model_file import describe
from mmmeta.config.request import Flags
from mmmeta.errors import UserError
from mmmeta.inference.export import shrinking, sources, writing
from mmmeta.inference.export.scoring import Data, Score, has_data
from mmmeta.log import note
from mmmeta.runtime.onnx_model import OnnxModel
from mmmeta.saving import Folder, NamedFile
from mmmeta.weights.described import KEY, require_onnx, to_text


@dataclass(frozen=True)
class Form:
    backbone_only: bool = False
    dynamic_batch: bool = False
    half: bool = False
    int8: bool = False
    max_loss: float = 2.0  # in points, of which full marks have 100


class Measured(NamedTuple):
    name: str
    size: int  # in bytes
    score: Score


@dataclass
class Exported:
    outputs: list[str]
    compared: int  # detections, in the self-check
    score_name: str = ""
    measured: list[Measured] = field(default_factory=list)


def write_safetensors(run: str, checkpoint: str | None, flags: Flags, path: Path) -> None:
    if sources.is_backbone(run):
        raise UserError(f"{run} is a backbone, and `mmmeta convert` writes its weights as safetensors.")
    predictor = sources.exportable(run, checkpoint, flags)
    out = NamedFile(
        path, lambda path: bool(safe_open(path, "pt")), [Path(predictor._cfg.load_from)], flags.overwrite
    )
    description = to_text(describe(predictor._cfg, predictor._trained, with_model=True))
    # Copies, since safetensors refuses tensors that share memory.
    tensors = {key: value.contiguous().clone() for key, value in predictor.model.state_dict().items()}
    out.save(save(tensors, {KEY: description}))


def write_onnx(run: str, checkpoint: str | None, flags: Flags, path: Path, form: Form) -> Exported:
    require_onnx()
    out = NamedFile(path, writing.is_onnx, overwrite=flags.overwrite)
    graph, metadata, files, predictor = sources.prepare(run, checkpoint, flags, form.backbone_only)
    is_lossy, can_score = form.half or form.int8, predictor is not None and has_data(predictor._cfg)
    if is_lossy and not can_score:
        lack = "a backbone has none" if predictor is None else "its data is not there. Give it with --data"
        raise UserError(f"--{'half' if form.half else 'int8'} is checked by the model's score, but {lack}.")
    if form.dynamic_batch and predictor and not can_score:
        note("The run's data is not there, so the file is not scored. --data gives it.")
    data = Data(predictor) if predictor and can_score and (is_lossy or form.dynamic_batch) else None
    graph.takes_batches = form.dynamic_batch
    model, compared = writing.traced(graph, metadata, files)
    exported, content = Exported(list(graph.axes), compared), writing.with_metadata(model, metadata)
    if data is None or predictor is None:
        out.save(content)
        return exported

    def opened(content: bytes) -> OnnxModel:
        with TemporaryDirectory() as folder:
            Folder(Path(folder)).write(path.name, content)
            return OnnxModel(Path(folder, path.name), data.task)

    if is_lossy:
        model = (
            shrinking.in_half(model) if form.half else shrinking.in_int8(model, data.inputs(opened(content)))
        )
        content = writing.with_metadata(model, metadata)
    weights = sum(value.nbytes for value in predictor.model.state_dict().values())
    before, after = data.score(predictor.model), data.score(opened(content))
    if (loss := (before.value - after.value) * 100 / data.task.full_marks) > form.max_loss:
        raise UserError(
            f"the export would lower {data.task.main_score} from {before.value:.3f} to {after.value:.3f}: by "
            f"{loss:.1f} points, past the bound of {form.max_loss:g}. No file was written. "
            "--max-loss moves it."
        )
    if not before.value:
        note("The original scores 0, so the score cannot show what the export lost.")
    out.save(content)
    exported.score_name = data.task.main_score
    exported.measured = [Measured("PyTorch", weights, before), Measured(str(path), len(content), after)]
    return exported
