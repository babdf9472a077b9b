"""Images a second from file to result, in turns: time_exports.py FOLDER RUN FILE.onnx..."""

import sys
from functools import partial
from pathlib import Path
from statistics import median

import torch

import mmmeta
from mmmeta.benchmark.measure import interleaved
from mmmeta.datasets.images.image_files import find_images

if __name__ == "__main__":
    folder, *runs = sys.argv[1:]
    images = find_images(Path(folder))
    works = {run: partial(mmmeta.load(run, device="cpu").predict, images) for run in runs}
    for run, seconds in interleaved(works, 7, torch.device("cpu")).items():
        print(f"{run}: {len(images) / median(seconds):.1f} images a second")
