"""Windows and mosaics: the labels must follow the pixels."""

import json
from pathlib import Path

import numpy as np
import pytest
from mmengine.registry import DATASETS
from PIL import Image
from pycocotools import mask as rle

from mmmeta.datasets.transforms import image_loading, random_windows

SHAPES = [(300, 400), (90, 60), (200, 200)]  # height, width


def write_ellipses(root, as_bitmaps):
    """Each image has an ellipse for each class, in that class's own band, on black."""
    rng = np.random.default_rng(0)
    images, annotations = [], []
    root.mkdir()
    for number, (height, width) in enumerate(SHAPES):
        pixels = np.zeros((height, width, 3), np.uint8)
        for label in range(2):
            centre = rng.uniform(0.3, 0.7, 2) * (width, height)
            radii = rng.uniform(0.15, 0.28, 2) * (width, height)
            angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
            polygon = [(centre + radii * np.stack([np.cos(angles), np.sin(angles)], 1)).ravel().tolist()]
            code = rle.merge(rle.frPyObjects(polygon, height, width))
            pixels[..., 2 - label] = 255 * rle.decode(code)
            outline = code | {"counts": code["counts"].decode()} if as_bitmaps else polygon
            box = [*(centre - radii), *(2 * radii)]
            ids = dict(id=len(annotations) + 1, image_id=number, category_id=label + 1)
            annotations.append(dict(**ids, bbox=box, segmentation=outline, area=1, iscrowd=0))
        Image.fromarray(pixels).save(root / f"{number}.png")
        images.append(dict(id=number, file_name=f"{number}.png", width=width, height=height))
    categories = [dict(id=1, name="blue"), dict(id=2, name="green")]
    (root / "labels.json").write_text(
        json.dumps(dict(images=images, annotations=annotations, categories=categories))
    )


def object_pixels(pixels):
    return (pixels[:2] > 127) & (pixels[2] == 0)  # the padding is grey


def windows(as_bitmaps=False, **options):
    write_ellipses(Path("set"), as_bitmaps)
    pipeline = [
        dict(type="LoadImageFromFile"),
        dict(type="LoadAnnotations", with_mask=True, poly2mask=as_bitmaps),
        dict(type="mmmeta.RandomWindows", size=128, crop_size=(96, 64), jitter=1.4, **options),
        dict(type="RandomFlip", prob=0.5),
        dict(type="PackDetInputs"),
    ]
    paths = dict(data_root="set", ann_file="labels.json", data_prefix=dict(img=""))
    metainfo = dict(classes=("blue", "green"))
    return DATASETS.build(dict(type="mmmeta.CocoDataset", metainfo=metainfo, pipeline=pipeline, **paths))


@pytest.mark.parametrize("as_bitmaps", [False, True])
@pytest.mark.parametrize("mosaic", [0.0, 1.0])
def test_masks_and_boxes_lie_on_their_objects(as_bitmaps, mosaic, scope):
    scope("mmdet")
    dataset = windows(as_bitmaps, mosaic=mosaic)
    marked = wrong = 0
    for seed in range(40):
        np.random.seed(seed)
        item = dataset[seed % len(dataset)]
        pixels, truth = item["inputs"].numpy(), item["data_samples"].gt_instances
        assert pixels.shape == (3, 64, 96) and len(truth) <= (8 if mosaic else 2)
        is_object = object_pixels(pixels)
        for box, label, mask in zip(
            truth.bboxes.numpy(), truth.labels, truth.masks.to_ndarray(), strict=True
        ):
            rows, columns = mask.nonzero()
            marked += len(rows)
            wrong += (~is_object[label, rows, columns]).sum()
            assert (columns > box[0] - 1.5).all() and (columns < box[2] + 0.5).all()
            assert (rows > box[1] - 1.5).all() and (rows < box[3] + 0.5).all()
            assert len(rows) > 0.3 * (box[2:] - box[:2]).prod()
    assert wrong < 0.006 * marked  # a shift of half a pixel gives twice that


@pytest.mark.parametrize("as_bitmaps", [False, True])
def test_only_slivers_at_a_windows_edge_lose_their_label(as_bitmaps, scope, monkeypatch):
    scope("mmdet")
    dataset = windows(as_bitmaps, mosaic=1.0)

    def labelled_share():
        painted = marked = 0
        for seed in range(40):
            np.random.seed(seed)
            item = dataset[seed % len(dataset)]
            painted += object_pixels(item["inputs"].numpy()).sum()
            marked += item["data_samples"].gt_instances.masks.to_ndarray().sum()
        return marked / painted

    with_slivers_dropped = labelled_share()
    monkeypatch.setattr(random_windows.RandomWindows, "least_visible", 0)
    assert labelled_share() == pytest.approx(1, abs=0.01)
    assert with_slivers_dropped < 0.99


def test_each_image_is_decoded_once_and_the_samples_do_not_depend_on_that(scope, monkeypatch):
    scope("mmdet")
    decoded = []
    read = image_loading.read_labelled
    monkeypatch.setattr(
        image_loading, "read_labelled", lambda path, *rest: decoded.append(path) or read(path, *rest)
    )
    dataset = windows(mosaic=1.0)
    samples = []
    for seed in (0, 1, 2, 3, 0):
        np.random.seed(seed)
        samples.append(dataset[0]["inputs"])
    assert len(decoded) == len(SHAPES) and samples[0].equal(samples[-1]) and not samples[0].equal(samples[1])
