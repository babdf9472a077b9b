from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner
from support import NO_WORKERS, configured, metrics_in

import mmmeta
from mmmeta.cli import main
from mmmeta.config.files.reading import find_config, read_config

FASTER_RCNN = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
UPERNET = "mmseg::upernet/upernet_r50_4xb4-80k_ade20k-512x512.py"
PSANET = "psanet_r50-d8_4xb4-80k_ade20k-512x512"
WIDTHS = [64, 128, 320, 512]


def swapped(config, name="poolformer_s12"):
    return mmmeta.swap_backbone(read_config(find_config(config)), name)


def test_a_swin_config_loses_swins_settings_and_keeps_its_three_outputs():
    original = read_config(find_config("mmdet::swin/retinanet_swin-t-p4-w7_fpn_1x_coco.py"))
    cfg = mmmeta.swap_backbone(original, "poolformer_s12")
    weights = dict(type="Pretrained", checkpoint="poolformer_s12")
    assert cfg.model.backbone == dict(
        type="mmmeta.PoolFormer", arch="s12", out_indices=(1, 2, 3), drop_path_rate=0.2, init_cfg=weights
    )
    assert cfg.model.neck.in_channels == WIDTHS[1:] and original.model.backbone.type == "SwinTransformer"


def test_a_caffe_config_gets_rgb_input():
    preprocessor = swapped("mmdet::retinanet/retinanet_r50-caffe_fpn_1x_coco.py").model.data_preprocessor
    assert preprocessor.bgr_to_rgb and preprocessor.std == [58.395, 57.12, 57.375]


def test_a_list_of_necks_and_a_pair_of_heads_follow():
    libra = swapped("mmdet::libra_rcnn/libra-retinanet_r50_fpn_1x_coco.py").model
    assert [neck.in_channels for neck in libra.neck] == [WIDTHS, 256]
    upernet = swapped(UPERNET).model
    assert (upernet.decode_head.in_channels, upernet.auxiliary_head.in_channels) == (WIDTHS, 320)
    assert not upernet.get("pretrained")
    cascade = swapped("ocrnet_hr18s_4xb4-80k_ade20k-512x512").model.decode_head
    assert [head.in_channels for head in cascade] == [WIDTHS] * 2


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("cgnet_fcn_4xb4-60k_cityscapes-680x680", r"strides \[2, 4, 8\]"),
        ("ddrnet_23-slim_in1k-pre_2xb6-120k_cityscapes-1024x1024", "more features in training"),
        ("mmdet::faster_rcnn/faster-rcnn_r50-caffe-c4_ms-1x_coco.py", "stage of the old backbone"),
        ("mmdet::faster_rcnn/faster_rcnn_r50_fpn_1x_coco.py", "Did you mean mmdet::faster_rcnn/faster-rcnn"),
    ],
)
def test_refusals_give_the_reason(config, message):
    with pytest.raises(mmmeta.UserError, match=message):
        swapped(config)


@pytest.mark.parametrize(
    ("config", "key"), [(FASTER_RCNN, "coco/bbox_mAP"), (UPERNET, "mIoU"), (PSANET, "mIoU")]
)
def test_stock_configs_train_and_evaluate(config, key, coco, ade):
    data = "ade" if key == "mIoU" else "coco"
    flags = f"--backbone poolformer_s12 --weights none --iters 1 --size 64 --batch-size 2 --data {data}"
    few = [] if key == "mIoU" else ["model.test_cfg.rpn.max_per_img=20"]
    assert (
        main(["train", config, *flags.split(), "--work-dir", "run", "--cfg-options", *NO_WORKERS, *few]) == 0
    )
    assert main(["test", "run", "--work-dir", "again"]) == 0
    assert key in metrics_in("run") and metrics_in("again") == metrics_in("run")


def test_ssd_predicts():
    from mmdet.models.dense_heads import SSDHead

    anchors = dict(type="mmdet.AnchorGenerator", strides=[8], ratios=[1.0], scales=[1])
    coder = dict(type="mmdet.DeltaXYWHBBoxCoder")
    head = SSDHead(num_classes=2, in_channels=[4], anchor_generator=anchors, bbox_coder=coder)
    logits, deltas = torch.tensor([0.0, 9.0, 0.0]).view(1, 3, 1, 1), torch.zeros(1, 4, 1, 1)
    settings = Config(dict(nms_pre=5, score_thr=0.5, nms=dict(type="nms", iou_threshold=0.5), max_per_img=5))
    (found,) = head.predict_by_feat([logits], [deltas], None, [dict(img_shape=(8, 8))], settings)
    assert found.labels.tolist() == [1] and found.bboxes.tolist() == [[0, 0, 4, 4]]


def test_our_configs_are_a_base_for_the_hosts_own_runner_and_inferencer(coco):
    from mmdet.apis import DetInferencer

    Path("mine.py").write_text(
        """
_base_ = ["mmmeta::retinanet_poolformer_s12.py"]
data = dict(data_root="coco", metainfo=dict(classes=("cat", "dog")))
model = dict(backbone=dict(init_cfg=None), bbox_head=dict(num_classes=2), test_cfg=dict(score_thr=0))
for loader in (_base_.train_dataloader, _base_.test_dataloader):
    loader.update(num_workers=0, persistent_workers=False, dataset=data)
    next(step for step in loader.dataset.pipeline if step.type == "Resize").scale = (64, 64)
train_cfg = dict(max_epochs=1)
val_cfg = val_dataloader = val_evaluator = None
work_dir = "mine"
del loader
"""
    )
    Runner.from_cfg(Config.fromfile("mine.py")).train()
    found = DetInferencer("mine.py", "mine/epoch_1.pth", show_progress=False)(str(coco / "val2017/1.jpg"))
    assert len(found["predictions"][0]["bboxes"]) > 0


@pytest.mark.parametrize(
    ("config", "stride", "indices"),
    [
        ("pspnet_r18-d8_4xb2-80k_cityscapes-512x1024", 8, (0, 1, 2, 3)),
        ("fcn-d6_r50-d16_4xb2-40k_cityscapes-512x1024", 16, (0, 1, 2, 3)),
        ("mobilenet-v3-d8-s_lraspp_4xb4-320k_cityscapes-512x1024", 8, (0, 2, 3)),
    ],
)
def test_a_dilated_backbone_is_replaced_by_a_dilated_one(config, stride, indices):
    once = swapped(config)
    for backbone in (once.model.backbone, mmmeta.swap_backbone(once, "shiftvit_tiny_light").model.backbone):
        assert (backbone.output_stride, backbone.out_indices) == (stride, indices)


def test_heads_behind_a_neck_that_hands_maps_on_follow():
    ssd = swapped("mmdet::ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py").model
    assert ssd.neck.in_channels == ssd.neck.out_channels[:2] == (320, 512)
    assert ssd.bbox_head.in_channels == list(ssd.neck.out_channels)


def test_size_scales_a_fixed_canvas_and_all_that_depends_on_it():
    cfg = configured("mmdet::yolox/yolox_s_8xb8-300e_coco.py", size=320)
    mosaic, affine = cfg.train_dataloader.dataset.pipeline[:2]
    assert (mosaic.img_scale, affine.border) == ((320, 320), (-160, -160))
    assert cfg.test_dataloader.dataset.pipeline[1].scale == (320, 320)
