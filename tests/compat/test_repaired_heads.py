"""mmseg's losses and RTMDet's masks, against torch's and torchvision's own."""

import pytest
import torch
import torch.nn.functional as F
from mmdet.models.dense_heads import RTMDetInsHead
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from mmseg.models.losses import CrossEntropyLoss, FocalLoss
from torchvision.ops import sigmoid_focal_loss

WEIGHTS = [1.0, 3.0, 0.5]


@pytest.fixture
def pixels():
    """Logits and labels, of which the first row is ignored."""
    labels = torch.randint(3, (2, 5, 7))
    labels[:, 0] = 255
    return torch.randn(2, 3, 5, 7), labels


def labelled(logits, labels):
    return logits[:, :, 1:].movedim(1, -1), F.one_hot(labels[:, 1:], 3).float()


def test_class_weights_beside_ignored_pixels(pixels):
    wanted = F.cross_entropy(*pixels, torch.tensor(WEIGHTS), ignore_index=255)
    torch.testing.assert_close(CrossEntropyLoss(class_weight=WEIGHTS)(*pixels, ignore_index=255), wanted)


def test_a_sigmoids_class_weights_go_with_the_classes(pixels):
    loss = CrossEntropyLoss(use_sigmoid=True, class_weight=WEIGHTS, avg_non_ignore=True)
    wanted = F.binary_cross_entropy_with_logits(*labelled(*pixels), pos_weight=torch.tensor(WEIGHTS))
    torch.testing.assert_close(loss(*pixels, ignore_index=255), wanted)


def test_the_focal_loss_on_a_cpu(pixels):
    wanted = sigmoid_focal_loss(*labelled(*pixels), alpha=0.5, reduction="sum") / pixels[0].numel()
    torch.testing.assert_close(FocalLoss()(*pixels, ignore_index=255), wanted)


def test_rtmdets_masks_of_a_stretched_image_lie_in_their_boxes(scope):
    scope("mmdet")
    head = RTMDetInsHead.__new__(RTMDetInsHead)
    logits = torch.full((1, 8, 8), -9.0)
    logits[:, 2:6, :4] = 9
    vars(head).update(
        prior_generator=ConfigDict(strides=[(8, 8)]), _mask_predict_by_feat_single=lambda *_: logits
    )
    one = torch.ones(1)
    box = torch.tensor([[0.0, 16, 32, 48]])
    found = InstanceData(bboxes=box, scores=one, labels=one.long(), kernels=one, priors=one)
    settings = ConfigDict(nms=dict(type="nms", iou_threshold=0.5), max_per_img=9, mask_thr_binary=0.5)
    meta = dict(scale_factor=(64 / 96, 1.0), ori_shape=(64, 96))
    found = head._bbox_mask_post_process(
        results=found, mask_feat=None, cfg=settings, rescale=True, img_meta=meta
    )
    torch.testing.assert_close(found.bboxes, torch.tensor([[0.0, 16, 48, 48]]))
    assert found.masks.shape == (1, 64, 96) and found.masks[0, 18:46, :46].all()
    assert found.masks.sum() == pytest.approx(48 * 32, rel=0.03)
