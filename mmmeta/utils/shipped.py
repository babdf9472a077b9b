"""Where the configs and the model index are, in a wheel and in a clone."""

import hashlib
from functools import cache
from pathlib import Path

DIGESTS = "digests.txt"  # in a clone, the folder alone does not tell our configs from a user's


def shipped_root() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / ".mim"
    return in_wheel if in_wheel.is_dir() else package.parent


def shipped_folder() -> Path:
    return shipped_root() / "configs"


def shipped_configs() -> dict[str, Path]:
    """Return every whole config by its name, the top folder's first."""
    paths = [*sorted(shipped_folder().glob("*.py")), *sorted(shipped_folder().glob("[!_]*/*.py"))]
    return {path.stem: path for path in paths}


def shipped_file(name: str) -> Path:
    """Return the file, which may not exist, for a path below configs/ or a whole config's name."""
    stem = name.removesuffix(".py")
    return shipped_configs().get(stem) or shipped_folder() / f"{stem}.py"


def shipped_as(file: Path) -> str | None:
    """Return the name of the shipped file that has this file's text, if there is one."""
    return _names_by_digest().get(digest_of(file))


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_text(encoding="utf-8-sig").encode()).hexdigest()[:16]


@cache
def _names_by_digest() -> dict[str, str]:
    lines = (shipped_folder() / DIGESTS).read_text(encoding="utf-8").splitlines()
    return {digest: Path(name).stem for digest, name in map(str.split, lines)}
