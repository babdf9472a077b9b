"""Counts in words."""

import re


def with_count(text: str, count: int) -> str:
    """Put the count in place of {}, and choose each `[singular|plural]`, as in "{} [box is|boxes are]"."""
    text = re.sub(r"\[([^][|]*)\|([^][|]*)\]", r"\1" if count == 1 else r"\2", text)
    return text.replace("{}", f"{count:,}", 1)


def amount(count: int, noun: str) -> str:
    """Return "1 class" or "1,200 classes"."""
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return with_count(f"{{}} {noun}[|{ending}]", count)
