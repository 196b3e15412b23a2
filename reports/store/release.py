"""Which release of slotlab this is.

It is not read from the installed metadata, which an editable install leaves behind at a `git pull`.
"""

import re

RELEASE = "0.4.0"


def release_numbers(version: str) -> tuple[int, ...]:
    """`"0.3.0"` gives `(0, 3, 0)`, which can be compared."""
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
