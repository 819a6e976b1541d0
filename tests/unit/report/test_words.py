"""The three opening lines, the colour above them and the summary must be true of every outcome."""

import re
from html import unescape
from pathlib import Path

from tests.lab.findings import finding, write_audit
from tests.unit.facts import table

OUT_OF_TIME = {"ports": [{"complete": False, "stopped": "No time."}]}
UNSURE = "Not known, because not everything was checked."


def step(name, **counts):
    cells = [{"name": "cell1", "uuid": "cell1", "counts": counts}]
    return {name: [{"complete": True, "before": "2020-01-01", "counts": counts, "cells": cells}]}


def written(folder, findings=(), steps=None, **options):
    result = write_audit(folder, findings, steps, **options)
    return result, Path(result["files"]["html"]).read_text()


@table(
    ("findings", "steps", "audit", "mood", "lines"),
    {
        "clean": ([], None, True, "clean", ["Nothing."] * 3),
        "a release and a delete": (
            [finding(1), finding(2, "delete_volume"), finding(3, "report", "needs_person", urgent=True)],
            None,
            True,
            "work",
            ["1 finding, 1 urgent.", "1 volume; 1 volume attachment.", "1 finding to fix."],
        ),
        "only an archive": (
            [],
            step("archive", instances=5000, rows=9000),
            True,
            "work",
            [
                "Nothing.",
                "The request specs, tags, group memberships and console tokens of 5,000 archived servers.",
                "5,000 deleted servers to archive.",
            ],
        ),
        "a purge by the archive": (
            [],
            step("archive", instances=1, rows=9, discarded_instances=1, discarded_rows=9),
            False,
            "clean",
            ["Nothing.", "All records of 1 deleted server; 9 old database rows.", "Nothing."],
        ),
        "run out of time": ([], OUT_OF_TIME, False, "work", [UNSURE, "Nothing.", "Nothing."]),
        "failed audit": (
            [],
            {"ports": [{"failed": True, "msg": "Neutron is down."}]},
            True,
            "failed",
            [
                "1 problem that made this command fail. There may be more, because not everything was checked.",
                UNSURE,
                UNSURE,
            ],
        ),
        "not checked": (
            [],
            {"snapshots": [{"not_checked": "No Glance."}]},
            True,
            "partial",
            ["Nothing in what was checked.", "Nothing.", "Nothing."],
        ),
    },
)
def test_opening(tmp_path, findings, steps, audit, mood, lines):
    result, page = written(tmp_path, findings, steps, audit=audit)
    opening = re.findall(r'<li><a href="#(\w+)">[^<]*</a>: ([^<]*)</li>', page)
    assert [unescape(text) for _anchor, text in opening] == lines
    assert all(f'<section id="{anchor}">' in page for anchor, _text in opening)
    assert f'<header class="{mood}">' in page
    assert ("nothing to do." in result["verdict"]) == (lines == ["Nothing."] * 3)
    assert (lines[1] in " ".join(" ".join(result["summary"]).split())) == (lines[1] not in ("Nothing.", UNSURE))


def test_verdict_keeps_deletes_and_findings_for_a_person_apart(tmp_path):
    findings = [finding(1), finding(2, "delete_volume"), finding(3, "report", "needs_person"), finding(4, code="busy")]
    assert written(tmp_path, findings)[0]["verdict"] == (
        "Audit: 1 finding needs a person, 1 volume to delete, 1 finding to fix, 1 finding left alone. "
        "Nothing was changed."
    )


def test_one_word_is_used_for_destroying_rows(tmp_path):
    steps = {**step("archive", instances=1, rows=9, discarded_instances=1, discarded_rows=9), **step("shadow_purge")}
    result, page = written(tmp_path, [], steps)
    assert "discard" not in page + str(result["summary"])
    assert "  shadow purge       no more to purge" in result["summary"]


def test_page_has_no_words_that_are_meant_for_programs(tmp_path):
    findings = [
        finding(n, kind="lost_cache_entry", resource="api_rows", evidence="time: the port is old.") for n in (1, 2)
    ]
    page = written(tmp_path, findings)[1]
    assert "<td>The port is old." in page
    assert "<code>api_rows" not in page
    assert ">2 lost cache entries.<" in page


def test_space_in_use_leaves_out_what_the_run_has_freed(tmp_path):
    sized = [finding(n, details={"volume_id": str(n), "size_gb": 10 * n}) for n in (1, 2)]
    page = written(tmp_path, [{**sized[0], "outcome": "done"}, {**sized[1], "outcome": "skipped"}], audit=False)[1]
    assert "20 GiB in 1 volume" in page
    assert page.count(">fixed</mark>") == 1
