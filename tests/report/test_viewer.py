"""The jobs that the page is for, in Chromium, on made-up results with 40 classes and known errors."""

import base64
import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.structures import BaseDataElement, PixelData
from PIL import Image
from support import mentions

from mmmeta.report import gallery, page
from mmmeta.report.plots import Curve
from mmmeta.report.setting import Setting
from mmmeta.tasks import TASKS

CLASSES = (*(f"class {number}" for number in range(38)), "</script><b>", "a class with no example at all")
HELD = len(CLASSES) - 1
WIDTH, HEIGHT = 240, 160
PHONE = dict(viewport=dict(width=375, height=700), has_touch=True, is_mobile=True)
TASK_NAMED = {task.name: task for task in TASKS}


def of_objects(with_masks):
    """Image N has four objects of class N. Image 3 has a wrong class, 5 a miss and 7 a false alarm."""
    from mmmeta.evaluation.coco_metric import CocoMetric

    boxes = [[10 + 55 * place, 20, 40, 40] for place in range(4)]
    outlines = [[[x, y, x + w, y, x + w, y + h, x, y + h]] for x, y, w, h in boxes]
    annotations = [
        dict(id=1000 + 4 * n + at, image_id=n, category_id=n + 1, bbox=boxes[at], segmentation=outlines[at])
        for n in range(HELD)
        for at in range(4)
    ]
    images = [dict(id=n, file_name=f"{n}.jpg", width=WIDTH, height=HEIGHT) for n in range(HELD)]
    categories = [dict(id=n + 1, name=name) for n, name in enumerate(CLASSES)]
    Path("truth.json").write_text(
        json.dumps(dict(images=images, annotations=annotations, categories=categories))
    )
    metric = CocoMetric("truth.json", metric=["bbox", "segm"][: 1 + with_masks])
    metric.dataset_meta = dict(classes=CLASSES)
    for n in range(HELD):
        rows = [(10 if (n, at) == (3, 0) else n, box, 0.9 - at / 10) for at, box in enumerate(boxes)]
        rows = [*rows[: 3 if n == 5 else 4], (n, [100, 100, 30, 30], 0.95 if n == 7 else 0.2)]
        labels, own, scores = map(torch.tensor, zip(*rows, strict=True))
        found = dict(
            labels=labels, scores=scores, bboxes=torch.cat([own[:, :2], own[:, :2] + own[:, 2:]], 1).float()
        )
        if with_masks:
            found["masks"] = torch.zeros(len(rows), HEIGHT, WIDTH, dtype=torch.bool)
            for mask, (x, y, w, h) in zip(found["masks"], own, strict=True):
                mask[y : y + h, x : x + w] = True
        metric.process({}, [dict(img_id=n, ori_shape=(HEIGHT, WIDTH), pred_instances=found)])
    return metric, metric.evaluate(HELD)


def label_maps(n):
    """The left half is class N and the right half the next. Image 3 has a patch of class 10."""
    truth = torch.full((1, HEIGHT, WIDTH), n)
    truth[..., WIDTH // 2 :] = (n + 1) % HELD
    predicted = truth.clone()
    truth[:, :10] = 255
    if n == 3:
        predicted[:, 100:150, 10:60] = 10
    return dict(gt_sem_seg=PixelData(data=truth), pred_sem_seg=PixelData(data=predicted))


def red(path, size):
    return np.full((HEIGHT, WIDTH, 3), (200, 30, 30), np.uint8)


def page_of(task, classes, findings, scores=None, per_class=None, read=red):
    collector = SimpleNamespace(
        task=task, classes=classes, model="a model", per_class=per_class or {}, read=read
    )
    entry = dict(metrics=scores or {task.results.main_score: 99.0})
    Path("report.html").write_text(
        page.render(collector, findings, entry, None, Curve(), Setting()), encoding="utf-8"
    )
    return Path("report.html")


def made_up_page(name, read=red):
    task, metrics, per_class = TASK_NAMED[name], [], {}
    analysis, scores = task.results.analysis(CLASSES), {task.results.main_score: 99.0}
    if task.results.has_score_threshold:
        metric, scores = of_objects(name == "instance_segmentation")
        metrics, per_class = [metric], metric.per_class
    for n in range(HELD):
        if name == "semantic_segmentation":
            analysis.observe(BaseDataElement(metainfo=dict(img_path=f"{n}.jpg"), **label_maps(n)))
        for at in range(4 * (name == "classification")):
            chances = 0.001 + 0.96 * torch.eye(len(CLASSES))[10 if (n, at) == (3, 0) else n]
            meta = dict(img_path=f"{n}{'_' * at}.jpg")
            analysis.observe(BaseDataElement(metainfo=meta, gt_label=[n], pred_score=chances))
    return page_of(task, CLASSES, analysis.findings(metrics), scores, per_class, read)


def shown_files(tab):
    return tab.locator("#gallery .card b").all_inner_texts()


def window_of(tab):
    return [float(value) for value in tab.locator("#panes svg").first.get_attribute("viewBox").split()]


def colour_at(tab, x, y):
    return Image.open(io.BytesIO(tab.screenshot(clip=dict(x=x, y=y, width=1, height=1)))).getpixel((0, 0))[:3]


def centre_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("task", TASK_NAMED)
def test_a_class_a_cell_and_a_suspect_lead_to_their_images(task, opened):
    tab = opened(made_up_page(task))
    assert "3.jpg" in shown_files(tab)[:3] and "holds 39 of the 39" in tab.inner_text("#held").replace(
        "156", "39"
    )
    names = tab.locator("#classes tbody th")
    assert (
        names.all_inner_texts()[0] in ("class 3", "class 10") and names.all_inner_texts()[-1] == CLASSES[-1]
    )
    tab.click("#classes thead th:first-child")
    assert names.all_inner_texts() == [CLASSES[-2], CLASSES[-1], *CLASSES[:-2]]

    tab.click("#confusion [data-filter='{\"cell\": [3, 10]}']")
    assert shown_files(tab) == ["3.jpg"] and "class 3 taken for class 10" in tab.inner_text("#matches")
    tab.locator("#classes button", has_text="</script><b>").click()
    assert "38.jpg" in shown_files(tab) and "3.jpg" not in shown_files(tab)
    tab.click("#clear-filter")
    tab.select_option("#kind-filter", "absent class" if task == "semantic_segmentation" else "wrong class")
    assert shown_files(tab) == ["3.jpg"]

    tab.locator("#suspects .card", has_text="class 10").click()
    assert tab.inner_text("#path") == "3.jpg" and "“class 3”" in tab.inner_text("#caption")
    if task != "classification":
        left, top, width, height = window_of(tab)
        disputed = (35, 125) if task == "semantic_segmentation" else (30, 40)
        assert (left + width / 2, top + height / 2) == disputed and width < WIDTH / 2


def test_the_slider_moves_the_figures_and_the_drawn_objects_together(opened):
    tab = opened(made_up_page("detection"))
    assert "precision 99%, recall 99% (as in the tables)" in tab.inner_text("#gallery .slider")
    assert tab.locator("#suspects .card").first.locator(".shape").count() == 2
    assert "annotation 1012, box [10, 20, 40, 40]" in tab.locator("#suspects .card").first.inner_text()
    tab.select_option("#kind-filter", "false alarm")
    assert shown_files(tab) == ["7.jpg"]
    tab.locator("#slider").press("Home")
    assert "precision 79%, recall 99%" in tab.inner_text("#gallery .slider") and "39 of" in tab.inner_text(
        "#matches"
    )
    tab.locator("#gallery .card", has_text="7.jpg").or_(tab.locator("#gallery .card")).first.click()
    assert tab.locator("#panes .prediction").count() == 5 and not tab.locator("#panes .missed").count()
    tab.locator("#viewer-slider").press("End")
    assert "recall 0%" in tab.inner_text("#viewer .slider") and tab.locator("#panes .missed").count() == 4


@pytest.mark.parametrize("task", ["detection", "instance_segmentation"])
def test_the_viewer_works_by_keyboard_and_by_pointer(task, opened):
    tab = opened(made_up_page(task))
    assert ("poor mask" in tab.inner_text("#losses")) == (task != "detection")
    tab.locator("#gallery .card", has_text="3.jpg").first.press("Enter")
    assert window_of(tab) == [0, 0, WIDTH, HEIGHT]
    assert tab.locator("#panes .mask").count() == (0 if task == "detection" else 8)
    tab.mouse.move(*centre_of(tab.locator("#panes .prediction.wrong")))
    assert (
        tab.inner_text("#pointed")
        == "Detection: class 10, score 0.9, IoU 1 with the label class 3: wrong class."
    )
    tab.keyboard.press("Tab")
    assert tab.inner_text("#pointed").startswith("Label: class 3. Detected as class 10")
    tab.keyboard.press("+")
    assert window_of(tab)[2] == WIDTH / 1.5
    tab.keyboard.press("Shift+ArrowRight")
    assert window_of(tab)[0] == 40 + 0.15 * 160
    tab.uncheck("#show-prediction")
    assert (tab.locator("#panes .label").count(), tab.locator("#panes .prediction").count()) == (4, 0)
    tab.uncheck("#show-truth")
    assert not tab.locator("#panes .shape").count()
    tab.keyboard.press("ArrowRight")
    assert tab.inner_text("#path") != "3.jpg"
    tab.keyboard.press("Escape")
    tab.wait_for_function("document.activeElement.matches('.card') && !byId('viewer').open")
    assert tab.evaluate("document.activeElement.querySelector('b').textContent") == "3.jpg"


def test_a_segmentors_colours_are_its_legends(opened):
    tab = opened(made_up_page("semantic_segmentation"))
    tab.locator("#gallery .card").first.click()
    wrong, truth, prediction = (pane.bounding_box() for pane in tab.locator("#panes .map").all())

    def at(pane, x, y):
        return pane["x"] + pane["width"] * x / WIDTH, pane["y"] + pane["height"] * y / HEIGHT

    for name, pane, point in (("class 10", prediction, (15, 145)), ("class 3", truth, (15, 145))):
        chip = tab.locator("#viewer-legend span", has_text=name).locator("i")
        assert colour_at(tab, *at(pane, *point)) == colour_at(tab, *centre_of(chip))
    assert colour_at(tab, *at(wrong, 15, 145))[2] > 100 > colour_at(tab, *at(wrong, 200, 145))[2]
    assert len(set(colour_at(tab, *at(truth, 200, 5)))) == 1 and "ignored" in tab.inner_text("#viewer-legend")
    assert sorted(tab.locator("#panes svg").last.locator("text").all_text_contents()) == [
        "class 10",
        "class 3",
        "class 4",
    ]
    tab.mouse.move(*at(wrong, 15, 145))
    assert tab.inner_text("#pointed") == "Label: class 3. Prediction: class 10."


def test_forty_colours_can_be_told_apart():
    colours = np.array(page.distinct_colours(40))
    assert np.sort(np.linalg.norm(colours[:, None] - colours, axis=2))[:, 1].min() >= 40


def test_on_a_phone_in_the_dark_and_in_print(opened):
    path = made_up_page("instance_segmentation")
    phone = opened(path, color_scheme="dark", **PHONE)
    assert phone.evaluate("document.documentElement.scrollWidth") == 375 and max(colour_at(phone, 2, 2)) < 40
    right_edges = "cells => Math.max(...cells.map(cell => cell.getBoundingClientRect().right))"
    assert phone.eval_on_selector_all("#classes td, #classes th", right_edges) < 375
    phone.locator("#gallery .card", has_text="3.jpg").first.tap()
    phone.touchscreen.tap(*centre_of(phone.locator("#panes .prediction.wrong")))
    assert "class 10" in phone.inner_text("#pointed")

    paper = opened(path, viewport=dict(width=700, height=1000))  # A4, less its margins
    paper.emulate_media(media="print", color_scheme="dark")
    assert paper.locator("#confusion tbody tr:first-child td").count() == 41
    assert paper.eval_on_selector_all("td, th", right_edges) <= 700 and min(colour_at(paper, 699, 2)) > 240
    is_cut = "parts => parts.some(part => part.scrollHeight > part.clientHeight + 1)"
    assert not paper.eval_on_selector_all("section, .wide", is_cut)


def test_a_full_page_keeps_its_size_and_says_what_it_holds(opened, monkeypatch):
    monkeypatch.setattr(gallery, "ROOM", 600_000)
    noise = np.random.default_rng(0).integers(0, 255, (HEIGHT * 4, WIDTH * 4, 3), np.uint8)
    path = made_up_page("detection", lambda path, size: noise)
    tab = opened(path)
    files = shown_files(tab)
    assert f"holds {len(files)} of the 39" in tab.inner_text("#held") and {"3.jpg", "5.jpg", "7.jpg"} <= set(
        files
    )
    assert path.stat().st_size < 600_000 + 200_000
    # A shrunk picture's suspect is cut from the whole image.
    assert tab.locator("#suspects .card").first.locator("image").count() == 2


def noisy_page(name, classes=12, images=60):
    """Many small errors, all over the matrix."""
    task = TASK_NAMED[name]
    analysis = task.results.analysis(CLASSES[:classes])
    rng = np.random.default_rng(0)
    for n in range(images):
        meta = dict(img_path=f"{n}.jpg")
        if name == "classification":
            chances = torch.from_numpy(rng.dirichlet(np.ones(classes)))
            analysis.observe(BaseDataElement(metainfo=meta, gt_label=[n % classes], pred_score=chances))
            continue
        truth = torch.zeros(1, HEIGHT, WIDTH, dtype=torch.int64)
        truth[:, :10, :10] = n % classes  # so small that its errors are under a thousandth of the image
        predicted = truth.clone()
        predicted[:, 0, :10] = torch.from_numpy(rng.integers(classes, size=10))
        maps = dict(gt_sem_seg=PixelData(data=truth), pred_sem_seg=PixelData(data=predicted))
        analysis.observe(BaseDataElement(metainfo=meta, **maps))
    return page_of(task, CLASSES[:classes], analysis.findings([]))


@pytest.mark.parametrize(
    "make, least",
    [
        (lambda: made_up_page("detection"), 40),
        (lambda: noisy_page("semantic_segmentation"), 100),
        (lambda: noisy_page("classification", 40, 1500), 150),
    ],
)
def test_every_cell_of_a_matrix_opens_an_example(make, least, opened):
    tab = opened(make())
    count_examples = """buttons => buttons.map((button) => {
        state.filter = JSON.parse(button.dataset.filter);
        return data.images.filter((image) => task.marks(image).some(passes)).length;
    })"""
    examples = tab.eval_on_selector_all("#confusion td button", count_examples)
    assert len(examples) >= least and min(examples) > 0
    tab.locator("#confusion td.wrong button").last.click()
    assert shown_files(tab)


def test_a_segmentors_filter_paints_that_kind_of_error(opened):
    task = TASK_NAMED["semantic_segmentation"]
    analysis = task.results.analysis(CLASSES[:2])
    truth = torch.zeros(1, HEIGHT, WIDTH, dtype=torch.int64)
    truth[..., 120:] = 1
    predicted = truth.clone()
    predicted[..., 119:120] = 1  # near the border
    predicted[:, 50:70, 20:50] = 1  # far from it
    maps = dict(gt_sem_seg=PixelData(data=truth), pred_sem_seg=PixelData(data=predicted))
    analysis.observe(BaseDataElement(metainfo=dict(img_path="0.jpg"), **maps))
    tab = opened(page_of(task, CLASSES[:2], analysis.findings([])))
    for kind, pixels in (("near a border", HEIGHT), ("wrong region", 20 * 30)):
        tab.select_option("#kind-filter", kind)
        address = tab.get_attribute("#gallery .errors", "href")
        opacity = np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))[..., 3]
        assert (opacity > 100).sum() == pixels


def test_the_filtered_shapes_come_first_and_the_view_follows_them(opened):
    tab = opened(made_up_page("instance_segmentation"))
    tab.select_option("#kind-filter", "false alarm")
    tab.click("#gallery .card")
    assert "false alarm" in tab.locator("#panes .shape").last.get_attribute("aria-label")
    for _ in range(6):
        tab.keyboard.press("+")
    tab.keyboard.press("Shift+ArrowUp")
    tab.keyboard.press("Tab")
    left, top, width, height = window_of(tab)
    assert (
        "false alarm" in tab.inner_text("#pointed") and left < 115 < left + width and top < 115 < top + height
    )


def test_a_disputed_label_stands_out_with_its_id_and_a_wrong_detection_has_a_cross(opened):
    tab = opened(made_up_page("detection"))
    tab.locator("#suspects .card", has_text="class 10").click()
    tab.uncheck("#show-prediction")
    style_of = "(shapes, name) => shapes.map((shape) => getComputedStyle(shape)[name])"
    assert tab.eval_on_selector_all("#panes .disputed", style_of, "opacity") == ["1", "1"]
    assert set(tab.eval_on_selector_all("#panes .shape:not(.disputed)", style_of, "opacity")) == {"0.3"}
    assert tab.locator("#panes text").text_content() == "annotation 1012"
    for kind, has_a_cross in ((".wrong", True), (":not(.wrong)", False)):
        markers = tab.eval_on_selector_all(f"#gallery .prediction{kind} .box", style_of, "markerStart")
        assert {"cross" in marker for marker in markers} == {has_a_cross}


def test_back_closes_the_viewer_and_forward_opens_it(opened):
    tab = opened(made_up_page("detection"))
    tab.select_option("#kind-filter", "missed")
    tab.click("#gallery .card")
    tab.go_back()
    tab.wait_for_selector("#viewer", state="hidden")
    assert shown_files(tab) == ["5.jpg"] and tab.input_value("#kind-filter") == "missed"
    tab.go_forward()
    tab.wait_for_selector("#viewer")
    assert tab.inner_text("#path") == "5.jpg"

    tab.keyboard.press("Escape")
    tab.wait_for_function("history.state === null")  # so that one Back leaves the report
    tab.go_back()
    tab.go_forward()
    assert (tab.input_value("#kind-filter") == "missed") == (shown_files(tab) == ["5.jpg"])


def test_a_print_has_all_the_labels_to_check_and_says_what_else_it_holds(opened):
    task = TASK_NAMED["classification"]
    analysis = task.results.analysis(CLASSES[:2])
    for n in range(400):
        chances = torch.tensor([0.99, 0.01]).roll(n % 2 + (n < 43))
        analysis.observe(
            BaseDataElement(metainfo=dict(img_path=f"{n}.jpg"), gt_label=[n % 2], pred_score=chances)
        )
    paper = opened(page_of(task, CLASSES[:2], analysis.findings([])))
    assert "printed" not in paper.inner_text("main")
    paper.pdf()
    paper.emulate_media(media="print")
    assert paper.locator("#suspects .card").count() == 43 and mentions(
        paper.inner_text("#gallery"), 12, 300, "printed"
    )

    paper = opened(made_up_page("detection"))
    paper.locator("#slider").fill("0")
    threshold = paper.inner_text("#gallery output")
    paper.emulate_media(media="print")
    assert mentions(paper.inner_text("#gallery"), "score", threshold)


def test_a_phone_hides_nothing_unsaid_and_no_script_leaves_a_message(opened):
    path = made_up_page("semantic_segmentation")
    phone = opened(path, **PHONE)
    assert phone.is_visible("#sideways")
    phone.locator("#gallery .card").first.tap()
    key = phone.locator("#viewer-legend span").last.bounding_box()
    assert key["y"] + key["height"] <= PHONE["viewport"]["height"]
    assert opened(path, java_script_enabled=False).locator("#gallery noscript p").is_visible()
