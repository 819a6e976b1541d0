"""Tells a mistyped name of ours from a name that is the user's own."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..module_utils._base.naming import PREFIX

_AGE_WORDS = {"archive", "days", "discard", "mapping", "older", "purge", "shadow", "sweep", "than"}
# Names that people write when they remember what a setting does, but not what it is called.
_SHORT_FORMS = {
    "purge": "shadow_purge",
    **dict.fromkeys(("exclude", "exclude_instance_uuids"), "exclude_instances"),
    **dict.fromkeys(("dry_run", "dryrun", "check", "check_mode"), "audit"),
    **dict.fromkeys(("retention", "retention_days", "keep_days"), "purge_older_than"),
    **{
        f"{verb}_{noun}": key
        for verb in ("exclude", "excluded", "hold", "held", "keep", "protect", "protected", "skip")
        for key, nouns in (
            ("exclude_instances", ("instances", "servers", "uuids", "vms")),
            ("exclude_projects", ("projects", "project_ids", "tenants")),
        )
        for noun in nouns
    },
    **{f"{step}_age": f"{step}_older_than" for step in ("archive", "purge", "sweep")},
}
# Only ages and holds are recognised without the prefix. Other names are too common to be sure that they are ours.
_WITHOUT_PREFIX = re.compile(r"(?:nova_|cleanup_)?((?:archive|purge|sweep)_older_than|exclude_(?:instances|projects))")
_SHORT, _LONG = 8, 20
_PREFIX_SLIPS = 2


def nearest(word: str, real: Collection[str]) -> str | None:
    """Return the real word that `word` was most likely meant to be, or None if no word is similar enough."""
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
    """Return the variable that `name` was probably meant to be. `keys` are the real names without the prefix."""
    plain = _plain(name)
    if plain.startswith(PREFIX):
        key = nearest(plain.removeprefix(PREFIX), keys)
    elif bare := _WITHOUT_PREFIX.fullmatch(plain):
        key = bare[1]
    else:
        ends = (key for key in keys if plain.endswith(key))
        key = next((key for key in ends if _distance(plain.removesuffix(key), PREFIX) <= _PREFIX_SLIPS), None)
    return key and PREFIX + key


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _distance(one: str, other: str) -> int:
    """Return how many letters must be added, dropped, changed or swapped to turn one word into the other."""
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, 1):
        row = [i]
        for j, theirs in enumerate(other, 1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != theirs)))
            if i > 1 and j > 1 and (letter, one[i - 2]) == (other[j - 2], theirs):
                row[j] = min(row[j], rows[-2][j - 2] + 1)
        rows = [rows[-1], row]
    return rows[-1][-1]
