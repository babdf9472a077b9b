"""Large images and large reports: measure_large.py memory | report | mosaic RUN DATA"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from mmengine.registry import MODELS, init_default_scope
from PIL import Image

import mmmeta
from mmmeta import api
from mmmeta.config.files.reading import find_config, read_config
from mmmeta.datasets import formats
from mmmeta.datasets.object_labels import list_objects
from mmmeta.tasks.resizing import longer_side

PEAK = """
import resource, sys, mmmeta.cli
mmmeta.cli.main(sys.argv[1:])
print(f"peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")
"""


def photo(width, height):
    patches = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    return Image.fromarray(patches).resize((width, height), Image.BICUBIC)


def memory():
    """The papers' models with random weights, which give many classes and the full 100 masks."""
    for name, size in (("fpn_poolformer_s12", (6000, 4000)), ("mask_rcnn_poolformer_s12", (4000, 3000))):
        cfg = read_config(find_config(name))
        init_default_scope(cfg.default_scope)
        cfg.model.backbone.init_cfg = None
        torch.save(MODELS.build(cfg.model).state_dict(), "weights.pth")
        photo(*size).save("photo.jpg")
        flags = ["--checkpoint", "weights.pth", "--out", name, "--score-threshold", "0"]
        subprocess.run([sys.executable, "-c", PEAK, "predict", name, "photo.jpg", *flags], check=True)


def write_coco(root, split, images, annotations, classes):
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    annotations = [item | {"id": number} for number, item in enumerate(annotations, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    Path(root, split, "_annotations.coco.json").write_text(json.dumps(content))


def report():
    rng = np.random.default_rng(0)
    for split, count in (("train", 150), ("valid", 4), ("test", 5000)):
        Path("data", split).mkdir(parents=True)
        picture = photo(320, 240 - len(split))
        for number in range(count):
            picture.putpixel((0, 0), (number % 256, number // 256, 255 * (split == "valid")))
            picture.save(f"data/{split}/{number}.jpg", comment=f"{split}{number}")
        images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(count)]
        objects = [
            {
                "image_id": number // 7,
                "category_id": number % 150 + 1,
                "bbox": rng.integers(20, 110, 4).tolist(),
            }
            for number in range(7 * count)
        ]
        write_coco("data", split, images, objects, [f"class {number}" for number in range(150)])
    everything = {"model.test_cfg.score_thr": 0.0}
    mmmeta.train(data="data", weights="none", iters=2, size=320, work_dir="run", cfg_options=everything)
    write = api.write_report
    marks = [time.perf_counter()]

    def timed(*arguments):
        marks.append(time.perf_counter())
        return write(*arguments)

    with patch.object(api, "write_report", timed):
        size = mmmeta.evaluate("run", split="test").report.stat().st_size
    print(
        f"evaluation {marks[1] - marks[0]:.1f} s, all files {time.perf_counter() - marks[1]:.1f} s, "
        f"page {size / 1e6:.2f} MB"
    )


def write_mosaic(split, name):
    """A split's images, which have one size, side by side in one, and singly."""
    coco = list_objects(split)
    labels = {item["id"]: number for number, item in enumerate(coco["categories"], 1)}
    classes = [item["name"] for item in coco["categories"]]
    width, height = (coco["images"][0][key] for key in ("width", "height"))
    columns = int(len(coco["images"]) ** 0.5)
    chosen = coco["images"][: len(coco["images"]) // columns * columns]
    whole = Image.new("RGB", (columns * width, len(chosen) // columns * height))
    places = {image["id"]: (at % columns * width, at // columns * height) for at, image in enumerate(chosen)}
    for folder in ("single", "mosaic"):
        Path(folder, name).mkdir(parents=True)
    for image in chosen:
        picture = Image.open(split.images / image["file_name"])
        whole.paste(picture, places[image["id"]])
        picture.save(f"single/{name}/{image['id']}.png", compress_level=0)
    whole.save(f"mosaic/{name}/0.png", compress_level=0)
    objects = [
        {"image_id": item["image_id"], "category_id": labels[item["category_id"]], "bbox": list(item["bbox"])}
        for item in coco["annotations"]
        if item["image_id"] in places
    ]
    moved = [
        item | {"image_id": 0, "bbox": np.add(item["bbox"], [*places[item["image_id"]], 0, 0]).tolist()}
        for item in objects
    ]
    write_coco("single", name, [{"id": key, "file_name": f"{key}.png"} for key in places], objects, classes)
    write_coco("mosaic", name, [{"id": 0, "file_name": "0.png"}], moved, classes)
    return max(width, height)


def mosaic(run, data):
    """With the run as it is, and after 150 more iterations on tiles of a mosaic of the training images."""
    train, val = formats.find_all(data)[0][1][:2]
    tile = write_mosaic(val, "valid")
    _ = write_mosaic(train, "train")
    size = longer_side(read_config(run / "config.py"))
    few = {"train_cfg.val_interval": 150, "optim_wrapper.optimizer.lr": 2e-3}
    cases = {"singly": (run, "single", None), "whole": (run, "mosaic", None), "tiled": (run, "mosaic", tile)}
    flags = {"tile": tile, "size": size, "batch_size": 4, "iters": 150, "seed": 0, "max_detections": 100}
    tuned = mmmeta.train(data="mosaic", weights=run, work_dir="tuned", cfg_options=few, **flags)
    cases["tuned, singly"] = (tuned.work_dir, "single", None)
    scores = {
        name: mmmeta.evaluate(model, data=folder, tile=side, work_dir=name).metrics["coco/bbox_mAP"]
        for name, (model, folder, side) in cases.items()
    }
    print(scores | {"tuned, tiled": tuned.metrics["coco/bbox_mAP"]})


if __name__ == "__main__":
    measure = {"memory": memory, "report": report, "mosaic": mosaic}[sys.argv[1]]
    paths = [Path(path).absolute() for path in sys.argv[2:]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure(*paths)
