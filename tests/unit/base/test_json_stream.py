import io
import json
import random

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.json_stream import members


class Trickle(io.StringIO):
    def __init__(self, text, rng):
        super().__init__(text)
        self.rng = rng

    def read(self, _size):
        return super().read(self.rng.randrange(1, 90))


def value(rng, depth=0):
    plain = [None, True, -12.5e-7, 1234567890123, "", 'a "]},\\ \U0001f600' * rng.randrange(30)]
    if depth > 2 or rng.random() < 0.5:
        return rng.choice(plain)
    items = [value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return rng.choice([items, dict(zip("abc", items, strict=False))])


def document(rng):
    return {"before": value(rng), "list": [value(rng) for _ in range(rng.randrange(5))], "after": value(rng)}


@pytest.mark.parametrize("seed", range(60))
def test_any_layout_in_any_pieces_gives_what_json_loads_gives(seed):
    whole = document(rng := random.Random(seed))
    text = json.dumps(whole, indent=rng.choice([None, 1, "\t"]), ensure_ascii=rng.random() < 0.5).replace("\n", "\r\n")
    items = [("list", one) for one in whole["list"]]
    assert list(members(Trickle(text, rng), ["list"])) == [
        ("before", whole["before"]),
        *items,
        ("after", whole["after"]),
    ]


@pytest.mark.parametrize("seed", range(60))
def test_text_that_is_cut_off_or_goes_on_is_refused(seed):
    text = json.dumps(document(rng := random.Random(seed)))
    for bad in (text[: rng.randrange(len(text))], text + text):
        with pytest.raises(ValueError, match=r"expected|near|more text"):
            list(members(Trickle(bad, rng), ["list"]))
