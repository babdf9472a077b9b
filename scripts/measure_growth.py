"""Time and memory as data sets and runs grow, on generated data and a toy-sized model. Linux only."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import toy_train, write_coco

from mmmeta.cli import main
from mmmeta.datasets.info import Split
from mmmeta.datasets.object_labels import describe_objects
from mmmeta.utils.progress import Progress

_READ_YOLO = """
import sys, time
from pathlib import Path
from mmmeta.datasets import formats
from mmmeta.datasets import object_labels
start = time.perf_counter()
with caching():
    found = objects.describe_objects(formats.find(Path(sys.argv[1]), "objects")[1])
peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
files = sum(len(summary.files) for summary in found.summaries)
print(f"reading {files:,} YOLO files: {time.perf_counter() - start:.1f} s, peak {peak:.0f} MB")
"""


def copies(photo: Path, folder: Path, count: int) -> list[str]:
    folder.mkdir()
    names = [f"{index}.jpg" for index in range(count)]
    for name in names:
        (folder / name).symlink_to(photo)
    return names


def decoding(photo: Path, count: int) -> None:
    split = Split("train", Path(f"images{count}"), Path(f"{count}.json"))
    images = [
        dict(id=i, file_name=name, width=80, height=64)
        for i, name in enumerate(copies(photo, split.images, count))
    ]
    shape = dict(category_id=1, bbox=[5, 5, 20, 20], segmentation=[[5, 5, 25, 5, 25, 25, 5, 25]])
    objects = [dict(image_id=index // 7, **shape) for index in range(7 * count)]
    split.labels.write_text(
        json.dumps(dict(images=images, annotations=objects, categories=[dict(id=1, name="a")]))
    )
    del images, objects
    start = time.perf_counter()
    describe_objects([split])
    seconds = time.perf_counter() - start
    tracemalloc.start()
    describe_objects([split])
    print(
        f"reading {count:,} images: {seconds:.1f} s, peak {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
    )
    tracemalloc.stop()


def reading_yolo(photo: Path, count: int) -> None:
    """In a process of its own, whose peak is then that of reading."""
    root = Path(f"yolo{count}")
    root.mkdir(), (root / "labels").mkdir()
    (root / "classes.txt").write_text("a\nb\n")
    lines = "".join(f"{index % 2} 0.{index + 1}5 0.5 0.1 0.2\n" for index in range(7))
    for name in copies(photo, root / "images", count):
        (root / "labels" / name).with_suffix(".txt").write_text(lines)
    subprocess.run([sys.executable, "-c", _READ_YOLO, root], check=True)


def resident_memory(label: str, work) -> None:
    seen = {}
    update = Progress.update

    def record(progress: Progress, done: int, detail: str = "") -> None:
        if done in (100, 500, 1000):
            seen[done] = (
                int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 10**6
            )
        update(progress, done, detail)

    with patch.object(Progress, "update", record), redirect_stdout(io.StringIO()):
        assert work() == 0
    print(f"{label}, resident MB after each count: {seen}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        coco = write_coco(Path(scratch, "coco"))
        copies(coco / "val2017/1.jpg", Path("photos"), 1000)
        resident_memory("training", lambda: toy_train("retinanet_poolformer_s12", coco, "--iters", 1000))
        resident_memory("predict", lambda: main(["predict", "run", "photos", "--out", "out"]))
        for size in (12_000, 120_000):
            decoding(coco / "val2017/1.jpg", size)
        for size in (10_000, 100_000):
            reading_yolo(coco / "val2017/1.jpg", size)
