"""How large the objects are once their images have been resized."""

from mmmeta.datasets.info import Summary

_TINY_SIDE = 4
_MANY = 0.1


def sides_at(summary: Summary, longer_side: int) -> list[float]:
    return [share * longer_side for share in summary.object_shares]


def shrinking_note(summary: Summary, longer_side: int) -> list[str]:
    pairs = zip(sides_at(summary, longer_side), summary.object_sides, strict=True)
    lost = sum(new < _TINY_SIDE and new < 0.75 * old for new, old in pairs)
    if not lost or lost < _MANY * len(summary.object_sides):
        return []
    return [
        f"At size {longer_side}, {lost:,} of {len(summary.object_sides):,} objects shrink to under "
        f"{_TINY_SIDE} "
        "pixels, too small to find. Work on pieces of the images with --tile 640, or raise --size."
    ]
