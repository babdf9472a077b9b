import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as rle

from mmmeta import Classification, Detections, Segmentation, UserError
from mmmeta.utils.cropped_masks import CroppedMask, CroppedMasks, cut_out


def test_a_name_at_the_pictures_edge_is_written_whole():
    def ink(x, y):
        found = Detections(
            np.array([[x, y, x + 4, y + 4]]), np.ones(1), np.zeros(1, int), None, ("platelet",)
        )
        return np.asarray(found.draw(np.zeros((100, 200, 3), np.uint8))).min(axis=2).sum()

    assert ink(195, 95) > 0.9 * ink(20, 20) > 0


@given(arrays(bool, st.tuples(st.just(3), st.integers(1, 9), st.integers(1, 9))))
def test_masks_in_their_boxes_give_pycocotools_codes_and_the_same_pixels(masks):
    patches = CroppedMasks(list(map(cut_out, masks)), masks.shape[1:])
    assert patches.run_length_codes() == [rle.encode(np.asfortranarray(mask, np.uint8)) for mask in masks]
    assert np.array_equal(patches.whole(), masks)


def test_an_outline_fills_its_mask_again():
    disc = np.hypot(*np.ogrid[-20:30, -25:25]) < 12
    (outline,) = cut_out(disc).outlines()
    filled = rle.decode(rle.frPyObjects([outline.flatten().tolist()], 50, 50))[..., 0]
    assert (filled != disc).sum() < 0.05 * disc.sum()


@pytest.fixture
def found():
    masks = CroppedMasks([CroppedMask(row, 2, np.ones((4, 5), bool)) for row in (0, 5, 10)], (20, 30))
    boxes = np.array([[2, row, 7, row + 4] for row in (0, 5, 10)], np.float32)
    return Detections(boxes, np.array([0.9, 0.6, 0.4]), np.array([1, 0, 1]), masks, ("cat", "dog"))


def test_detections_are_filtered_iterated_and_turned_to_json_without_whole_masks(found):
    assert [(item.name, item.score) for item in found.filter("dog")] == [("dog", 0.9), ("dog", 0.4)]
    assert found.filter(min_score=0.5).counts() == {"dog": 1, "cat": 1} and not found.filter(["cat"], 0.7)
    (record,) = json.loads(found[-1].to_json())
    assert record["bbox"] == [2, 10, 5, 4] == rle.toBbox(record["segmentation"]).tolist()
    assert isinstance(vars(found)["masks"], CroppedMasks)
    assert found.masks.shape == (3, 20, 30) and found[found.labels == 0].masks[0, 5:9, 2:7].all()
    with pytest.raises(UserError, match="Did you mean dog"):
        found.filter("dogs")


def test_a_path_a_pil_image_and_an_array_are_drawn_alike(found):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    Image.fromarray(pixels).save("a.png")
    for result in (found, Segmentation(pixels[..., 0] % 2, ("a", "b")), Classification(np.ones(1), ("a",))):
        first, *others = (
            np.asarray(result.draw(image)) for image in (pixels, "a.png", Image.fromarray(pixels))
        )
        assert not np.array_equal(first, pixels) and all(np.array_equal(first, other) for other in others)


def test_supervision_takes_them_over(found):
    supervision = pytest.importorskip("supervision")
    theirs = found.to_supervision()
    assert theirs.area.tolist() == [20] * 3 and theirs[theirs.class_id == 0]["class_name"].tolist() == ["cat"]
    assert supervision.MaskAnnotator().annotate(np.zeros((20, 30, 3), np.uint8), theirs)[6, 3].any()
    assert len(found[:0].to_supervision()) == 0
