"""The labelling tools' own formats that mmmeta does not read. Each is refused by name."""

import re
from itertools import islice
from pathlib import Path

from mmmeta.datasets.formats.layouts import IMAGE_FOLDERS, glance, start_of
from mmmeta.utils.errors import UserError

_FILES_TRIED = 20
# How a tool's files begin, and what to do.
_TOOLS = {
    rb"<annotations>\s*<(version|meta|image)": "CVAT's own XML. In CVAT, export the data set as COCO 1.0",
    rb'_via_|region_shape_attributes|"regions"\s*:[\s\[{"\d:]*shape_attributes|"file_attributes"': (
        "VIA's own format. In VIA, choose Annotation > Export Annotations (COCO format)"
    ),
    rb'"classTitle"|"classes"\s*:\s*\[\s*{[^}]*"shape"': (
        "Supervisely's own format. In Supervisely, download the project with its Export to COCO app"
    ),
}


def remedy_for(file: Path) -> str | None:
    start = start_of(file) if file.is_file() else b""
    return next((remedy for pattern, remedy in _TOOLS.items() if re.search(pattern, start)), None)


def refuse_unread(path: Path) -> None:
    """Refuse such a file, a folder that holds one, or the images beside one."""
    files = [path]
    if path.is_dir():
        for suffix in (".xml", ".json", ".csv"):
            files += islice(glance(path, suffix), _FILES_TRIED)
            if path.absolute().name.lower() in IMAGE_FOLDERS:
                files += islice(glance(path.absolute().parent, suffix, 0), _FILES_TRIED)
    for file in files:
        remedy = remedy_for(file)
        if remedy:
            raise UserError(f"{file} is in {remedy}, which mmmeta reads.")
