"""Pascal VOC: one XML file of boxes for each image, and perhaps class masks for some."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from mmmeta.datasets.cache import cached
from mmmeta.datasets.formats.collection import Collection, Photos, listed_names, stem_of
from mmmeta.datasets.formats.layouts import (
    SplitPaths,
    folders_named,
    glance,
    named_splits,
    read_text,
    start_of,
)
from mmmeta.datasets.formats.records import Coco, Record
from mmmeta.datasets.images.image_files import READ_SUFFIXES, walk_files
from mmmeta.datasets.info import Split, clean_name
from mmmeta.datasets.split_names import in_subset, split_on_the_way, splits_among, whole_split_name
from mmmeta.utils.errors import UserError, first_few

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MASK_FOLDERS = ("segmentationclasspng", "segmentationclass")


def find(root: Path) -> list[Split]:
    files = list(_glance_at_xml(root))
    if not files:
        return []
    subsets = set(_lists(root, "Main")) or {split_on_the_way(str(file), root) for file in files}
    return named_splits({split: (root, root, split or "") for split in subsets})


def read(split: Split) -> Coco:
    root = split.labels
    lists = _lists(split.labels, "Main")
    photos = Photos(root)
    files = [file for file in walk_files(root, (".xml",)) if stem_of(file) in photos.by_stem or _is_voc(file)]
    origin = _origin_in(files) if split.origin is None else split.origin
    if lists:
        by_stem = {stem_of(file): file for file in files}
        files = [by_stem[stem] for stem in _listed(lists, split, by_stem, "XML file")]
    else:
        files = in_subset(files, root, split.subset)
    collection = Collection(split, listed_names(root))
    for file in files:
        document = _parse(file)
        path = photos.of(file, document.findtext("filename") or "")
        if path is None:
            raise UserError(f"{root} lacks the image of {file}.")
        try:
            width = round(float(document.findtext("size/width", "").strip() or 0))
            height = round(float(document.findtext("size/height", "").strip() or 0))
            image = collection.add_image(path, (width, height))
            for item in document.iterfind("object"):
                _add_object(collection, image, item, origin)
        except UserError:
            raise
        except (ValueError, OverflowError) as error:
            raise UserError(f"{file} has {error}.") from error
    if not lists:
        photos.note_unlabelled(collection, split.subset)
    return collection.records() | {"origin": origin}


def _origin_in(files: list[str]) -> int:
    """Return 1 if all the splits' corners count as the original's do: from 1, both ends included.

    Tools that write decimals count from 0.
    """
    for file in files:
        with suppress(UserError):  # it is refused if its split is read
            corners = [text for box in _parse(file).iterfind("object/bndbox") for text in _texts(box)]
            if not all(text.isdecimal() and int(text) > 0 for text in corners):
                return 0
    return 1


def find_masks(root: Path) -> list[Split]:
    """Find VOC's masks. With neither lists nor XML files beside them, they are ordinary label maps."""
    images = folders_named(root, ["jpegimages"])
    masks = folders_named(root, _MASK_FOLDERS)
    lists = _lists(root, "Segmentation") or _lists(root, "Main")
    if not (images and masks and (lists or any(_glance_at_xml(root)))):
        return []
    paths: dict[str | None, SplitPaths] = {
        split: (images[0], masks[0], split or "") for split in lists or [None]
    }
    return named_splits(paths)


def read_masks(split: Split) -> list[tuple[Path, Path]]:
    """Return each image that has a mask, with that mask."""
    root = split.labels.parent
    photos = Photos(split.images)
    masks = {stem_of(path): path for path in walk_files(split.labels, (".png",))}
    lists = _lists(root, "Segmentation")
    if lists:
        stems = _listed(lists, split, masks, "mask")
    else:
        lists = _lists(root, "Main")
        if lists:
            stems = [stem for stem in _stems(lists[split.subset or None]) if stem in masks]
        else:
            stems = list(masks)
    pairs = [(photos.of(masks[stem], ""), masks[stem]) for stem in stems]
    missing = [Path(mask).name for image, mask in pairs if image is None]
    if missing:
        raise UserError(f"{split.images} lacks the images of the label maps {first_few(missing)}.")
    return [(Path(image), Path(mask)) for image, mask in pairs if image]


def _is_voc(file: Path | str) -> bool:
    start = start_of(file).replace(b"\0", b"")  # it may be UTF-16
    return b"<annotation>" in start or b"<annotation " in start


def _glance_at_xml(root: Path) -> Iterator[Path]:
    """Yield one VOC file from each folder."""
    folders = set()
    for file in glance(root, ".xml"):
        if file.parent not in folders and _is_voc(file):
            folders.add(file.parent)
            yield file


def _lists(root: Path, task: str) -> dict[str | None, Path]:
    files: dict[str, Path] = {}
    for image_sets in folders_named(root, ["imagesets"]):
        for folder in folders_named(image_sets, [task.lower()]):
            files |= {file.stem.lower(): file for file in folder.glob("*.txt") if read_text(file).strip()}
    # VOC also has a list for each class, such as `cat_train`, and those are no splits.
    plain_names = [name for name in files if whole_split_name(name)]
    lists: dict[str | None, Path] = {split: files[name] for name, split in splits_among(plain_names).items()}
    if "trainval" in files and not {"train", "val"} <= lists.keys():
        lists.pop("val", None)
        lists |= {"train": files["trainval"]}
    if "default" in files:  # CVAT's
        lists[None] = files["default"]
    return lists


def _stems(file: Path) -> list[str]:
    lines = filter(None, map(str.strip, read_text(file).splitlines()))
    return list(dict.fromkeys(clean_name(line.replace("\\", "/").rpartition("/")[2]) for line in lines))


def _listed(lists: dict[str | None, Path], split: Split, present: dict[str, str], what: str) -> list[str]:
    file = lists.get(split.subset or None)
    if file is None:
        raise UserError(f"{split.labels} no longer has a list of its {split.subset} images in ImageSets.")
    stems = []
    for stem in _stems(file):
        has_a_suffix = stem.lower().endswith(READ_SUFFIXES) and stem not in present
        stems.append(stem_of(stem) if has_a_suffix else stem)
    missing = [stem for stem in stems if stem not in present]
    if missing:
        raise UserError(f"{file} lists images that have no {what}: {first_few(missing)}.")
    return stems


def _parse(file: str) -> ElementTree.Element:
    try:
        return cached(("xml", file), lambda: ElementTree.parse(file).getroot())
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise UserError(f"cannot read {file} as XML: {error}. Export it again, as UTF-8.") from error


def _texts(box: ElementTree.Element) -> list[str]:
    return [(box.findtext(corner) or "").strip() for corner in _CORNERS]


def _add_object(collection: Collection, image: Record, item: ElementTree.Element, origin: int) -> None:
    name = (item.findtext("name") or "").strip()
    box = item.find("bndbox")
    if item.find("robndbox") is not None:
        raise ValueError("rotated boxes (robndbox), which mmmeta cannot train on. Export plain boxes")
    if not name or box is None:
        raise ValueError("an object with no name or no bndbox")
    try:
        x1, y1, x2, y2 = map(float, _texts(box))
        outline = [
            float(point.text or "") - origin for point in item.iterfind("polygon/*") if point.tag[0] in "xy"
        ]
    except ValueError:
        raise ValueError(f"a {name} whose corners are not numbers: {_texts(box)}") from None
    if x1 == x2 or y1 == y2:  # a click that was not dragged
        origin = 0
    left = min(x1, x2) - origin
    top = min(y1, y2) - origin
    attributes = {
        attribute.findtext("name"): attribute.findtext("value")
        for attribute in item.iterfind("attributes/attribute")
    }
    angle = float(attributes.get("rotation") or 0)
    turn = {"attributes": {"rotation": angle}} if angle else {}
    is_difficult = (item.findtext("difficult") or "").strip().lower() in (
        "1",
        "true",
    )  # VOC scores ignore them
    box_ = [left, top, max(x1, x2) - left, max(y1, y2) - top]
    mask = [outline] if outline else None
    collection.add(image, collection.id_of(name), box_, mask, iscrowd=int(is_difficult), **turn)
