"""Class names, from a file or from --classes."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmmeta.datasets.formats.layouts import read_text
from mmmeta.datasets.info import Code, clean_name
from mmmeta.utils.errors import UserError
from mmmeta.utils.wording import amount

# CVAT and Roboflow write tables. The plain lists are ours and labelme's.
_TABLES = ("labelmap.txt", "_classes.csv")
_FILES = ("classes.txt", "class_names.txt", *_TABLES)
_COLOUR = r"(?P<code>\d{1,3}[, ] ?\d{1,3}[, ] ?\d{1,3})"
_BETWEEN = r"(?:\s*[:,;\t]\s*|\s+)"
_NUMBERED_ROW = r'"?\d[\d.eE+]*"?\s*[,;\t]'
# Forms that state what stands for each class. One counts only if every line has it.
_FORMS = (
    rf"(?P<name>.+?){_BETWEEN}{_COLOUR}(:.*)?",
    rf"{_COLOUR}{_BETWEEN}(?P<name>.+)",
    r"(?P<name>.+?):\s*(?P<code>\d{1,5})",
    rf"(?P<code>\d{{1,5}}){_BETWEEN}(?P<name>.+)",
    rf"(?P<name>.+?){_BETWEEN}(?P<code>\d{{1,5}})",
)
_NAME_WORDS = {"name", "names", "class", "classes", "classname", "category", "categories"}
_HEADING_WORDS = {
    *_NAME_WORDS,
    "label",
    "id",
    "index",
    "value",
    "pixel",
    "color",
    "colour",
    "r",
    "g",
    "b",
    "rgb",
}


class ClassList(dict[str, Code]):
    """`as_names` is the other reading of lines such as `10 mm nut`, where the numbers belong to the names."""

    as_names: "ClassList | None" = None


def class_file_in(folders: Iterable[Path], *more: str) -> Path | None:
    files = (folder / name for folder in folders for name in (*_FILES, *more))
    return next((file for file in files if file.is_file()), None)


def is_the_whole_list(root: Path, classes: Sequence[str]) -> bool:
    """Say whether a model's classes are the list's whole lines, as those of a stored run may be."""
    file = class_file_in([root])
    if file is None or not classes:
        return False
    lines = map(clean_name, read_text(file).splitlines())
    return [line for line in lines if line] == list(map(clean_name, classes))


def class_list_for(folders: Iterable[Path], names: Sequence[str]) -> ClassList | None:
    """Return the classes of label maps. `names`, from --classes, win over the folders' files."""
    files = [file for file in (class_file_in([folder]) for folder in folders) if file]
    if names:
        lists = {"--classes": parse_class_list(names, "--classes")}
    else:
        lists = {str(file): parse_class_list(read_lines(file), file) for file in files}
    if not lists:
        return None
    (source, classes), *others = lists.items()
    for other_source, other in others:
        if not other.items() <= classes.items():
            raise UserError(
                f"{source} and {other_source} give the label maps' values different meanings. One "
                "model needs "
                "one meaning: correct the maps of one split, or a list."
            )
    if not 2 <= len(classes) <= 255:
        raise UserError(
            f"{source} lists {amount(len(classes), 'class')}; label maps need 2 to 255, with the background."
        )
    return classes


def ordered_names(file: Path) -> list[str]:
    """Return the classes of objects, whose numbers count from 0. A list has one name a line, as written.

    Only a table, with a mark between each name and its number as in `0,cat`, states the numbers itself.
    """
    if file.name in _TABLES:
        return _in_order(parse_class_list(read_lines(file), file))
    names = [name for name in map(clean_name, read_text(file).splitlines()) if name and name != "__ignore__"]
    if all(re.search("[:,;\t]", name) for name in names):
        rows = read_lines(file)
        table = _stated_in(rows)
        if rows and set(table.values()) == set(range(len(rows))):
            return _in_order(table)
    return names


def _in_order(classes: ClassList) -> list[str]:
    by_number = {code: name for name, code in classes.items()}
    if by_number.keys() == set(range(len(classes))):
        return [by_number[number] for number in range(len(classes))]
    return list(classes)


def read_lines(path: Path) -> list[str]:
    lines = read_text(path).splitlines()
    if path.suffix == ".csv":  # a spreadsheet adds quotes and empty cells
        lines = [",".join(filter(str.strip, row)) for row in csv.reader(lines)]
    lines = [line for line in map(str.strip, lines) if line]
    lines = [line for line in lines if not line.startswith("# ") and line != "__ignore__"]
    words = re.split(r"[\s,;:_]+", lines[0].lower().replace('"', "")) if lines else []
    if not words or not set(words) <= _HEADING_WORDS:
        return lines
    is_plain = not _stated_in(lines[1:]) and not re.search("[,;\t]", lines[0])
    if is_plain and any(len(word) == 1 for word in words):
        return lines  # among plain names, "Class B" is one too
    if len(words) == 1 and words[0] in _NAME_WORDS:
        raise UserError(
            f"{path} starts with {lines[0]!r}, which could be a heading or a class. Delete a heading. For a "
            f"class, number every line, as in `0 {lines[0]}`."
        )
    return lines[len(words) > 1 :]


def names_from(arguments: Sequence[str]) -> list[str]:
    """Return the names of --classes: several, one list with commas, or a file."""
    if len(arguments) != 1:
        return list(map(clean_name, arguments))
    if arguments[0].endswith(".txt"):
        return list(map(clean_name, read_lines(Path(arguments[0]).expanduser())))
    return [name for name in map(clean_name, arguments[0].split(",")) if name]


def parse_class_list(lines: Sequence[str], source: object) -> ClassList:
    """Parse a list of classes. Plain names stand for the values 0, 1, 2 and so on."""
    plain = ClassList((clean_name(line), value) for value, line in enumerate(lines))
    stated = _stated_in(lines)
    has_separators = bool(stated) and any(re.search("[:,;\t]", line) for line in lines)
    could_be_names = len(plain) == len(lines) and not has_separators
    if stated and len(lines) == len(stated) == len(set(stated.values())):
        stated.as_names = plain if could_be_names else None
        return stated
    if not could_be_names:
        raise UserError(f"{source} gives a name, value or colour twice.")
    # Taken for plain names, a table's title or heading would move every class.
    rows = [line for line in lines if re.match(_NUMBERED_ROW, line)]
    if len(rows) > 1:
        raise UserError(
            f"{source} looks like a table, with rows such as {rows[0]!r}, but its lines differ from the form "
            "`0,road`. Keep only a whole number and a name on each line."
        )
    return plain


def _stated_in(lines: Sequence[str]) -> ClassList:
    """Return each name with the value or colour that its line states, if all lines have one form."""
    for form in _FORMS:
        matches = [re.fullmatch(form, line) for line in lines]
        if all(matches):
            return ClassList(
                (clean_name(match["name"].strip('"')), _code(match["code"])) for match in matches if match
            )
    return ClassList()


def known_as(name: str, classes: Sequence[str]) -> str:
    """Return a stored model's name for a class. It may lack the number in `0 cat`, or have other spaces."""
    if name in classes:
        return name
    spellings = [name, *_stated_in([name])]
    return next((known for known in classes if clean_name(known) in spellings), name)


def _code(text: str) -> Code:
    numbers = tuple(map(int, re.findall(r"\d+", text)))
    return numbers[0] if len(numbers) == 1 else numbers
