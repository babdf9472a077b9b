"""Each score in a line, for someone who has not met it."""

_AP = "average precision, which is high when the surest detections are right and every object is found"
_OF_COCO = {
    "mAP": ("AP", f"{_AP}. It is the mean over the classes, and over how closely a match must fit."),
    "mAP_50": ("AP50", "AP where a loose fit, with an IoU of 0.5, is a match."),
    "mAP_75": ("AP75", "AP where only a close fit, with an IoU of 0.75, is a match."),
    "mAP_s": ("AP, small", "AP of the objects under 32 x 32 pixels."),
    "mAP_m": ("AP, medium", "AP of the objects from 32 x 32 to 96 x 96 pixels."),
    "mAP_l": ("AP, large", "AP of the objects over 96 x 96 pixels."),
}
_MEANINGS = {
    **{
        f"{key}_{item}": (f"{shape} {title}", meaning)
        for key, shape in (("bbox", "box"), ("segm", "mask"))
        for item, (title, meaning) in _OF_COCO.items()
    },
    "mIoU": (
        "mIoU",
        "the area that a class's labelled and predicted pixels share, over the area that they cover together "
        "(IoU, intersection over union), averaged over the classes.",
    ),
    "aAcc": ("pixel accuracy", "the share of all labelled pixels that are right. Large classes decide it."),
    "mAcc": ("mean recall", "the share of a class's pixels that are found, averaged over the classes."),
    "mRecall": ("mean recall", "the share of a class's pixels that are found, averaged over the classes."),
    "mPrecision": (
        "mean precision",
        "the share of a class's predicted pixels that are right, averaged likewise.",
    ),
    "mDice": ("mean Dice", "like mIoU, but shared pixels count twice, so it is higher."),
    "mFscore": (
        "mean F-score",
        "the harmonic mean of a class's precision and recall, averaged over the classes.",
    ),
    "top1": ("top-1 accuracy", "the share of the images whose likeliest class is the labelled one."),
    "top5": ("top-5 accuracy", "the share of the images whose label is among the five likeliest classes."),
}


def explained(key: str) -> tuple[str, str]:
    """Return a metric's name in words, and its meaning."""
    name = key.partition("/")[2] or key
    if name.endswith("_precision"):  # as mmdet calls it
        return f"AP of {name.removesuffix('_precision')}", "AP of this class alone."
    return _MEANINGS.get(name, (name, "a score of the config's own metric."))
