"""Telling a mistyped name from one that is the user's own."""

from __future__ import annotations

import re
from collections.abc import Collection

from .._base.naming import PREFIX

_AGE_WORDS = {"archive", "days", "discard", "mapping", "older", "purge", "shadow", "sweep", "than"}
# What people write when they remember the job and not the name.
_SHORT_FORMS = {
    "purge": "shadow_purge",
    **dict.fromkeys(("exclude", "exclude_instance_uuids"), "exclude_instances"),
    **{f"{step}_age": f"{step}_older_than" for step in ("archive", "purge", "sweep")},
}
# Other names are too common without their prefix to be sure that they were meant for us.
_AGE_WITHOUT_PREFIX = re.compile(r"(?:nova_|cleanup_)?((?:archive|purge|sweep)_older_than)")
_SHORT, _LONG = 8, 20
_PREFIX_SLIPS = 2


def nearest(word: str, real: Collection[str]) -> str | None:
    """The real word that `word` was most likely meant to be, if any is that near."""
    word = _plain(word)
    parts, best = set(word.split("_")), min(real, key=lambda one: _distance(word, one))
    if _distance(word, best) <= 1 + (len(best) > _SHORT) + (len(best) > _LONG):
        return best
    if _SHORT_FORMS.get(word) in real:
        return _SHORT_FORMS[word]
    if "older" in parts and parts <= _AGE_WORDS:
        age = f"{next((step for step in ('archive', 'sweep') if step in parts), 'purge')}_older_than"
        return age if age in real else None
    return next((one for one in real if set(one.split("_")) == parts), None)


def meant_variable(name: str, keys: Collection[str]) -> str | None:
    """`keys` are the real variables' names after the prefix."""
    plain = _plain(name)
    if plain.startswith(PREFIX):
        key = nearest(plain.removeprefix(PREFIX), keys)
    elif age := _AGE_WITHOUT_PREFIX.fullmatch(plain):
        key = age[1]
    else:
        ends = (key for key in keys if plain.endswith(key))
        key = next((key for key in ends if _distance(plain.removesuffix(key), PREFIX) <= _PREFIX_SLIPS), None)
    return key and PREFIX + key


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _distance(one: str, other: str) -> int:
    """How many letters are added, dropped, changed or swapped."""
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, 1):
        row = [i]
        for j, theirs in enumerate(other, 1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != theirs)))
            if i > 1 and j > 1 and (letter, one[i - 2]) == (other[j - 2], theirs):
                row[j] = min(row[j], rows[-2][j - 2] + 1)
        rows = [rows[-1], row]
    return rows[-1][-1]
