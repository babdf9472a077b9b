"""The report's figures, on cases worked out by hand and against pycocotools."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.structures import BaseDataElement, PixelData
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import mentions

from mmmeta.evaluation.analysis import examples, objects, pixels
from mmmeta.evaluation.analysis.classes import ClassAnalysis
from mmmeta.evaluation.analysis.objects import ObjectAnalysis, best_threshold
from mmmeta.evaluation.analysis.pixels import PixelAnalysis
from mmmeta.report.plots import Curve
from mmmeta.report.setting import Setting
from mmmeta.report.verdict import certainty, remarks

CLASSES = ("a", "b")
RUN = Setting(("my run/config.py",), Path("my run"), ("--iters", 100), size=320)


def box(place):
    return [50 * place, 0, 40, 40]


def as_coco(images):
    """An image is rows of a label, a box and perhaps `iscrowd`, and rows of a label, a box and a score."""
    labelled = [(number, *row, 0)[:4] for number, (truth, _) in enumerate(images) for row in truth]
    annotations = [
        dict(id=100 + n, image_id=image, category_id=label + 1, bbox=own, area=1600, iscrowd=crowd)
        for n, (image, label, own, crowd) in enumerate(labelled)
    ]
    records = [dict(id=n, file_name=f"{n}.jpg", width=1000, height=99) for n in range(len(images))]
    categories = [dict(id=1, name="a"), dict(id=2, name="b")]
    return dict(info={}, images=records, annotations=annotations, categories=categories)


def scored(images):
    from mmmeta.evaluation.coco_metric import CocoMetric

    Path("truth.json").write_text(json.dumps(as_coco(images)))
    metric = CocoMetric("truth.json")
    metric.dataset_meta = dict(classes=CLASSES)
    for number, (_, detections) in enumerate(images):
        labels, boxes, scores = map(torch.tensor, zip(*detections, strict=True))
        corners = torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1).float()
        found = dict(labels=labels, scores=scores, bboxes=corners)
        metric.process({}, [dict(img_id=number, ori_shape=(99, 1000), pred_instances=found)])
    metric.evaluate(len(images))
    return metric


def analysed(*images):
    return ObjectAnalysis(CLASSES).findings([scored(images)])


def well_found(count=8):
    """An image on which the model earns trust for both classes."""
    truth = [(place % 2, box(place)) for place in range(count)]
    return truth, [(*row, 0.5 + place / 100) for place, row in enumerate(truth)]


def test_a_detectors_threshold_and_classes():
    truth = [(0, box(0)), (0, box(1)), (0, box(2)), (1, box(3)), (1, box(4))]
    detections = [(1, box(2), 0.95), (0, box(0), 0.9), (0, box(1), 0.8), (1, box(3), 0.6)]
    found = analysed((truth, [*detections, (0, box(8), 0.2), (0, box(9), 0.1)]))
    assert found.cut == pytest.approx((0.4, 3 / 4, 3 / 5, 2 / 3))
    assert found.counts.tolist() == [3, 2] and found.precision.tolist() == [1, 0.5]
    assert found.recall == pytest.approx([2 / 3, 0.5])
    assert found.confusion.tolist() == [[2, 1, 0], [0, 1, 1], [0, 0, 0]]
    assert [(name, count) for name, _, count in found.sizes] == [("medium", 5)]
    assert found.pairs == [((0, 1), pytest.approx(2 / 9), 1)]


@pytest.mark.parametrize(
    ("mistake", "lost"),
    [  # Three objects, and the last two are found, so F1 is 1 once the first is too.
        ([], {"missed": 1 - 4 / 5}),
        ([(1, box(0), 0.95)], {"wrong class": 1 - 4 / 6}),
        ([(0, [-25, 0, 40, 40], 0.95)], {"poor box": 1 - 4 / 6, "missed": 6 / 7 - 4 / 6}),
        ([(0, box(0), 0.99), (0, box(0), 0.95)], {"duplicate": 1 - 6 / 7}),
        ([(0, box(0), 0.99), (0, box(7), 0.95)], {"false alarm": 1 - 6 / 7}),
    ],
)
def test_each_kind_of_error_costs_what_it_should(mistake, lost):
    found = analysed(
        ([(0, box(place)) for place in range(3)], [(0, box(1), 0.9), (0, box(2), 0.9), *mistake])
    )
    assert {loss.kind: loss.lost for loss in found.losses if loss.lost > 1e-9} == pytest.approx(lost)
    assert remarks(found, CLASSES, {}, Curve(), 1, RUN)[0].examples == {"kind": next(iter(lost))}


def random_images(seed):
    rng = np.random.default_rng(seed)
    images = []
    for _ in range(4):
        truth = [
            (int(rng.integers(2)), box(place), int(rng.random() < 0.2)) for place in range(rng.integers(5))
        ]
        near = [np.add(box(rng.integers(6)), rng.uniform(-9, 9, 4) * rng.random()).tolist() for _ in range(9)]
        images.append((truth, [(int(rng.integers(2)), own, rng.random()) for own in near]))
    return [well_found(2), *images]


@given(st.integers(0, 10**6))
def test_a_word_has_one_meaning_in_all_tables(seed):
    found = analysed(*random_images(seed))
    counts = {loss.kind: loss.number for loss in found.losses}
    matrix, right = found.confusion, found.confusion.trace()
    assert counts["missed"] == matrix[:, -1].sum() and counts["wrong class"] == matrix[0, 1] + matrix[1, 0]
    assert counts["false alarm"] + counts["duplicate"] + counts["poor box"] == matrix[-1].sum()
    assert matrix[:-1].sum(1).tolist() == found.counts.tolist()
    assert found.cut[1:3] == pytest.approx((right / matrix[:, :-1].sum(), right / found.counts.sum()))
    assert found.cut.f1 == pytest.approx(max(cut.f1 for cut in found.cuts))


@given(st.integers(0, 10**6))
def test_a_resample_has_the_ap_of_pycocotools_on_repeated_images(seed):
    images = random_images(seed)
    weights = np.array([1, *np.random.default_rng(seed).integers(0, 3, 4)])
    repeated = [image for image, count in zip(images, weights, strict=True) for _ in range(count)]
    truth = COCO()
    truth.dataset = as_coco(repeated)
    truth.createIndex()
    records = [
        dict(image_id=number, category_id=label + 1, bbox=own, score=score)
        for number, (_, detections) in enumerate(repeated)
        for label, own, score in detections
    ]
    oracle = COCOeval(truth, truth.loadRes(records), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    score = objects._Evaluation(scored(images), CLASSES).resampled_ap()
    assert score(weights[None].astype(np.float32))[0] == pytest.approx(oracle.stats[0], abs=1e-6)


def test_every_confident_disagreement_is_a_suspect_the_likeliest_first():
    swapped = (
        [(0, box(place)) for place in range(9)],
        [(1, box(place), 0.8 + place / 100) for place in range(9)],
    )
    unlabelled = [], [(0, box(3), 0.99)]
    found = analysed(swapped, unlabelled, *[well_found(18)] * 3)
    assert [(item.annotation_id, item.label, item.prediction) for item in found.suspects] == [
        *((number, "a", "b") for number in range(108, 99, -1)),
        ("", "", "a"),
    ]
    assert remarks(found, CLASSES, {}, Curve(), 1, RUN)[0].step.command == "mmmeta test 'my run'"
    assert found.suspects[-1].predicted_box == box(3) and found.suspects[0].label_box == box(8)


@pytest.mark.parametrize(
    "detections",
    [
        [(0, [15, 0, 40, 40], 0.9)],  # loose, on an object that is otherwise missed
        [(0, box(0), 0.95), (0, [5, 5, 15, 15], 0.9)],  # a part of it
        [(0, box(0), 0.95), (0, [0, 0, 90, 90], 0.9)],  # around it
        [(0, box(0), 0.95), (0, [2, 0, 40, 40], 0.9)],  # a second one
    ],
)
def test_a_poor_box_on_a_labelled_object_accuses_nobody(detections):
    found = analysed(([(0, box(0))], detections), well_found(16))
    assert found.is_trusted and not found.suspects


@pytest.mark.parametrize(("right", "suspects"), [(18, 1), (8, 0)])
def test_an_unsure_detection_speaks_only_for_a_class_that_is_nearly_always_right(right, suspects):
    found = analysed(([], [(0, box(0), 0.502)]), well_found(right))
    assert found.cut.precision < 1 and len(found.suspects) == suspects


def test_a_weak_model_accuses_nobody():
    truth, detections = well_found()
    found = analysed((truth, detections + [(0, box(place), 0.9) for place in range(9, 19)]))
    assert found.cut.precision == pytest.approx(8 / 18) and not found.is_trusted and not found.suspects


@given(st.lists(st.tuples(st.integers(1, 12), st.booleans()), min_size=1, max_size=30), st.integers(0, 5))
def test_no_threshold_has_a_better_f1(detections, missed):
    scores, hits = np.array([score / 13 for score, _ in detections]), np.array([hit for _, hit in detections])

    def f1(threshold):
        return 2 * hits[scores >= threshold].sum() / ((scores >= threshold).sum() + hits.sum() + missed)

    assert f1(best_threshold(scores, hits, hits.sum() + missed)) == max(map(f1, scores))


def seen_pixels(analysis, name, truth, found):
    maps = {
        key: PixelData(data=torch.tensor([[row]]))
        for key, row in (("gt_sem_seg", truth), ("pred_sem_seg", found))
    }
    analysis.observe(BaseDataElement(metainfo=dict(img_path=name), **maps))


def test_a_segmentors_borders_are_told_from_its_regions():
    analysis = PixelAnalysis(("a", "b", "c"))
    truth = [0] * 50 + [1] * 48 + [255] * 2
    seen_pixels(analysis, "one", truth, [1] * 10 + [0] * 39 + [1] * 21 + [2] * 5 + [1] * 25)
    seen_pixels(analysis, "two", [2] * 100, [2] * 100)
    found = analysis.findings([])
    assert found.confusion.tolist() == [[39, 11, 0], [0, 43, 5], [0, 0, 100]]
    assert {loss.kind: loss.number for loss in found.losses} == {
        "near a border": 1,
        "wrong region": 10,
        "absent class": 5,
    }
    now = 39 / 50 + 43 / 59 + 100 / 105
    repaired = (40 / 50 + 43 / 58 + 100 / 105, 49 / 50 + 43 / 49 + 100 / 105, 39 / 50 + 48 / 59 + 1)
    assert [loss.lost for loss in found.losses] == pytest.approx([100 * (x - now) / 3 for x in repaired])
    assert found.pairs == [
        ((0, 1), pytest.approx(100 * (1 + 43 / 48 + 100 / 105 - now) / 3), 11),
        ((1, 2), pytest.approx(found.losses[2].lost), 5),
    ]
    assert [example.path.name for example in found.examples] == ["one", "two"]
    ((_, label, prediction, score, _, _, place, _),) = found.suspects
    assert (label, prediction, score, place) == ("b", "c", 0.05, [70, 0, 5, 1])


def test_the_weakest_class_goes_by_iou():
    """The first class has the lowest recall, and the second swallows its pixels."""
    analysis = PixelAnalysis(("a", "b", "c"))
    seen_pixels(analysis, "one", [0] * 100 + [1] + [2] * 99, [0] * 74 + [1] * 27 + [2] * 99)
    lines = remarks(analysis.findings([]), analysis.classes, {}, Curve(), 100, Setting())
    assert any(mentions(line.text, "weakest", "b", 3.7) for line in lines)


def test_a_class_that_lies_in_one_image_is_said_to():
    crowded = [(1, box(place)) for place in range(9)], [(0, box(15), 0.01)]
    lines = remarks(analysed(crowded, well_found(2)), CLASSES, {}, Curve(), 1, RUN)
    assert any(mentions(line.text, 9, 10, "one image") for line in lines)


def test_only_the_label_maps_that_may_be_shown_are_kept(monkeypatch):
    for module in (pixels, examples):
        monkeypatch.setattr(module, "MOST_EXAMPLES", 12)
    analysis = PixelAnalysis(("a", "b", "c"))
    seen_pixels(analysis, "rare", [2] * 200, [0] + [2] * 199)
    for wrong in np.random.default_rng(0).permutation(200).tolist():
        seen_pixels(analysis, str(wrong), [0] * 200, [1] * wrong + [0] * (200 - wrong))
    shown = examples.worth_showing(analysis.findings([]).examples, [], analysis.findings([]).confusion)
    assert {example.path.name for example in shown} == {
        "rare",
        "0",
        *map(str, range(190, 200)),
    }  # 0 is all right
    assert sum(bool(seen.maps) for seen in analysis.seen.values()) <= 24


def classified(rows):
    analysis = ClassAnalysis(CLASSES)
    for name, (label, first) in enumerate(rows):
        scores = torch.tensor([first, 1 - first])
        sample = BaseDataElement(metainfo=dict(img_path=str(name)), gt_label=[label], pred_score=scores)
        analysis.observe(sample)
    return analysis.findings([])


def test_a_classifiers_errors():
    found = classified([(0, 0.9), (0, 0.4), (0, 0.1), *[(1, 0.2)] * 5])
    assert found.pairs == [((0, 1), 25, 2)] and found.losses[0].lost == 25
    assert found.precision == pytest.approx([1, 5 / 7]) and found.recall == pytest.approx([1 / 3, 1])
    assert [example.path.name for example in found.examples[:2]] == ["2", "1"]
    assert not found.suspects  # always answering "b" would do nearly as well
    found = classified([(0, 0.9), (0, 0.4), (0, 0.1), *[(1, 0.2), (0, 0.8)] * 5])
    assert [suspect.path.name for suspect in found.suspects] == ["2"]


def test_an_accuracys_interval_is_the_binomial_one():
    found = classified([(0, 0.9)] * 320 + [(0, 0.1)] * 80)
    assert found.spread == pytest.approx(100 * (0.8 * 0.2 / 400) ** 0.5, rel=0.15)
    assert "expect 76." in certainty(found, 80.0, 100) and "to 83." in certainty(found, 80.0, 100)


@pytest.mark.parametrize(("size", "commands"), [(320, [["my run/config.py", "--size", "480"]]), (1600, [])])
def test_missed_objects_call_for_more_pixels_only_if_they_are_small(size, commands):
    found = analysed(([(0, box(0)), (0, box(1))], [(0, box(0), 0.9)]))
    lines = remarks(found, CLASSES, {}, Curve(), 1, Setting(RUN.arguments, RUN.folder, RUN.length, size))
    assert [shlex.split(line.step.command)[2:5] for line in lines if line.step] == commands


def test_the_curve_gives_its_advice():
    Path("my run_longer").mkdir()
    assert "0.500 to 0.200" in remarks(None, (), {}, Curve([(1, 0.2), (2, 0.5), (3, 0.2)]), 1, RUN)[0].text
    assert remarks(None, (), {}, Curve([(1, 20), (2, 40)]), 100, RUN)[0].step.command.endswith(
        "'my run_longer2'"
    )


@pytest.mark.parametrize(
    "scores, is_advised",
    [
        ([], False),
        ([0.3], False),
        ([0.1, 0.2, 0.25, 0.26], True),
        ([0.2, 0.3, 0.3, 0.31], False),
        ([0.2, 0.4, 0.35, 0.3], False),
        ([0, 0, 0, 0.01], True),
    ],
)
def test_only_the_scores_over_a_run_advise_a_longer_one(scores, is_advised):
    found = analysed(([(0, box(0))], [(0, box(0), 0.9), (1, box(3), 0.95)]))
    lines = remarks(found, CLASSES, {}, Curve(list(enumerate(scores, 1))), 1, RUN)
    assert sum("--iters 200" in line.step.command for line in lines if line.step) == is_advised


def test_two_detections_of_one_unlabelled_object_are_one_suspect():
    right = [([(0, box(0))], [(0, box(0), 0.8)])] * 30
    twice = ([], [(0, [100, 100, 40, 40], 0.9), (0, [104, 104, 25, 25], 0.85), (0, [10, 10, 30, 30], 0.85)])
    assert [suspect.score for suspect in analysed(*right, twice).suspects] == pytest.approx([0.9, 0.85])


@pytest.mark.parametrize(
    "detection, is_advised", [((1, box(1), 0.9), True), ((0, [70, 0, 40, 40], 0.9), False)]
)
def test_a_stronger_start_is_advised_for_wrong_classes_and_not_for_loose_boxes(detection, is_advised):
    found = analysed(
        ([(0, box(0)), (0, box(1)), (0, box(2))], [(0, box(0), 0.9), detection, (0, box(2), 0.8)])
    )
    run = replace(RUN, trained_on=(Path("data"),), lacks_a_transformer=True)
    lines = remarks(found, CLASSES, {"coco/bbox_mAP": 0.3}, Curve(), 1, run)
    assert any("dinov2" in line.step.command for line in lines if line.step) == is_advised
