"""The `time` column as numbers. It needs no numerical library, so a sheet can be checked early."""

import re
from collections.abc import Iterable

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.words import listed

# A dash after a word joins it to the number, as in day-7. Only a dash by itself is a minus sign.
TIME = re.compile(r"(?:([^\W\d_]+)[-_]?)?\s*([+-]?(?:\d+\.?\d*|\.\d+))[\s_]*([^\W\d_]*)")
SYNONYMS = {"d": "day days", "h": "hr hrs hour hours", "w": "wk wks week weeks"}
UNITS = {name: unit for unit, names in SYNONYMS.items() for name in names.split()}
REMEDY = "Give every time as one number in one unit, such as 12.5, E12.5 or day 7."


def parse_times(texts: Iterable[object]) -> dict[str, float]:
    """Each distinct text's number, earliest first.

    >>> parse_times(["day 10", "D2", "day -1", "7 days"])
    {'day -1': -1.0, 'D2': 2.0, '7 days': 7.0, 'day 10': 10.0}
    """
    found = {text: TIME.fullmatch(text.strip()) for text in map(str, texts)}
    if unread := [repr(text) for text, match in found.items() if not match]:
        raise InputError(f"The time column holds {listed(unread)}, which is no time. {REMEDY}")
    times, units = {}, {}
    for text, match in found.items():
        before, number, after = match.groups("") if match else ()
        times[text] = float(number)
        if times[text] or before or after:  # a bare 0 is the same in every unit
            units[
                "".join(UNITS.get(word, word) for word in f"{before} {after}".lower().split())
            ] = text
    if len(units) > 1:
        mixed = listed(map(repr, units.values()))
        raise InputError(f"The time column mixes units, as in {mixed}. {REMEDY}")
    dashed = [text for text in times if re.search(r"[^\W\d_]-[\d.]", text)]
    if dashed and len(dashed) < len(times):
        raise InputError(
            f"The time {dashed[0]!r} may be before 0 or after it. Write the dash in every time or "
            "in none, and a negative time with a space before its sign, as in day -1."
        )
    return dict(sorted(times.items(), key=lambda item: item[1]))
