"""A backbone pasted into a config by hand, and built by the frameworks' own code."""

import ast
import re
import warnings

import pytest
from mmengine.registry import MODELS
from support import TOY

from mmmeta import UserError
from mmmeta.config.files.reading import find_config, read_config
from mmmeta.utils.errors import SetupWarning

RTMDET, WIDTHS = "rtmdet_tiny_8xb32-300e_coco", list(TOY["widths"])


def pasted(name, scope, channels=None, **options):
    cfg = read_config(find_config(name))
    cfg.model.backbone = dict(type="mmmeta.PoolFormer", **TOY, **options)
    cfg.model.pop("pretrained", None)
    cfg.merge_from_dict({"model.neck.in_channels": channels} if channels else {})
    scope(cfg.default_scope)
    return cfg


@pytest.mark.parametrize(
    ("name", "given", "channels", "wanted"),
    [
        (RTMDET, (0, 1, 2, 3), WIDTHS, (1, 2, 3)),  # the README's snippet
        (RTMDET, (0, 1, 2), WIDTHS[:3], (1, 2, 3)),
        (RTMDET, (0, 1, 2, 3), None, (1, 2, 3)),
        ("retinanet_r50_fpn_1x_coco", (1, 2, 3), WIDTHS[1:], (0, 1, 2, 3)),
        ("faster-rcnn_r50_fpn_1x_coco", (1, 2, 3), WIDTHS[1:], (0, 1, 2, 3)),
        ("faster-rcnn_r50_fpn_1x_coco", (0, 1, 2, 3), None, (0, 1, 2, 3)),
        ("yolov3_mobilenetv2_8xb24-320-300e_coco", (0, 1, 2), WIDTHS[2::-1], (1, 2, 3)),
        ("yolof_r50-c5_8xb8-1x_coco", (2,), WIDTHS[2], (3,)),
        ("segformer_mit-b0_8xb2-160k_ade20k-512x512", (1, 2, 3), None, (0, 1, 2, 3)),
        ("deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024", (0, 1, 2, 3), None, (0, 1, 2, 3)),
    ],
)
def test_a_misfit_is_refused_with_advice_that_mends_it(name, given, channels, wanted, scope):
    cfg = pasted(name, scope, channels, out_indices=given)
    advice = None
    for _ in range(4):  # one for each part that reads the backbone
        try:
            MODELS.build(cfg.model)
            break
        except UserError as error:
            advice = re.findall(r"(model\.[\w.]+)=(\(.*?\)|\[.*?\]|\d+)", str(error))
            cfg.merge_from_dict({key: ast.literal_eval(value) for key, value in advice})
    else:
        pytest.fail("the advice does not help")
    assert advice and cfg.model.backbone.out_indices == wanted


def test_published_weights_on_other_colours_are_warned_of(scope):
    weights = dict(type="Pretrained", checkpoint="poolformer_s12")
    cfg = pasted(RTMDET, scope, WIDTHS[1:], out_indices=(1, 2, 3), init_cfg=weights)
    with pytest.warns(SetupWarning, match="bgr_to_rgb=True"):
        MODELS.build(cfg.model)
    cfg.model.data_preprocessor.update(
        mean=[123.675, 116.28, 103.53], std=[58.4, 57.1, 57.4], bgr_to_rgb=True
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", SetupWarning)
        assert all(module.training for module in MODELS.build(cfg.model).neck.modules())
