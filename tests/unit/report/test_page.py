"""The HTML page in a real browser, and the CSV file beside it."""

import csv
import json
from pathlib import Path

import pytest
import yaml
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import now
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.accepted import Accepted, parse

from tests.lab.browser import browser
from tests.lab.findings import finding, write_audit
from tests.lab.processes import wait_for

HOSTILE = '</script><img src=x onerror="document.title=1"> \\ "quoted" {{ 7 * 7 }}'
TITLES = "[...document.querySelectorAll('h2')].map(one => one.textContent)"
SERVERS = (
    "[...document.querySelectorAll('.findings tbody tr')].filter(row => row.checkVisibility())"
    ".map(row => row.cells[1].querySelector('b').textContent)"
)
STATUS = "document.getElementById('shown').textContent"
TO_SEARCH = ["Tab"] * 5
PURGE = {"instances": 7, "rows": 70}
STEPS = {
    "shadow_purge": [
        {
            "complete": True,
            "before": "2020-01-01",
            "counts": PURGE,
            "cells": [{"name": "cell1", "uuid": "c", "counts": PURGE}],
        }
    ]
}


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def page(tmp_path):
    findings = [
        finding(10),
        finding(9, project="lab", cell="cell2"),
        finding(3, "unbind_port", kind="leaked_port"),
        finding(4, "delete_volume"),
        finding(5, "report", "needs_person", server=HOSTILE, project=HOSTILE, evidence=HOSTILE, reason=HOSTILE),
        finding(6, code="too_recent"),
        finding(7, code="accepted"),
    ]
    return Path(write_audit(tmp_path, findings, STEPS)["files"]["html"])


def rows(result):
    with Path(result["files"]["csv"]).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
@pytest.mark.parametrize("scripts", [True, False])
def test_page_reads_in_order_shows_names_as_text_and_loads_nothing(chromium, page, scripts):
    chromium.open(page, scripts=scripts)
    first = [
        "Needs a person",
        "Will be destroyed for good",
        "Will be fixed or archived",
        "Left alone for now",
        "Accepted",
    ]
    assert chromium.value(TITLES)[:5] == first
    assert chromium.value(SERVERS) == [HOSTILE, "web-4", "web-10", "web-9", "web-3", "web-6", "web-7"]
    assert "Cell cell1: 7 servers and 70 rows" in chromium.value("document.getElementById('destroy').innerText")
    assert chromium.value("document.getElementById('filters').checkVisibility()") is scripts
    assert chromium.value("document.images.length") == 0
    assert [one["request"]["url"] for one in chromium.seen("Network.requestWillBeSent")] == [page.as_uri()]
    assert chromium.seen("Log.entryAdded") + chromium.seen("Runtime.exceptionThrown") == []


@pytest.mark.slow
def test_page_is_searched_filtered_and_sorted_by_keyboard_alone(chromium, page):
    chromium.open(page)
    chromium.press(*TO_SEARCH, *"WEB-1 disk")
    assert chromium.value(SERVERS) == ["web-10"]
    assert chromium.value(STATUS) == "1 of 7 findings match."
    chromium.press(*["Backspace"] * 10, "Tab", "ArrowDown", "ArrowDown")
    assert chromium.value(SERVERS) == ["web-3"]
    chromium.press("ArrowUp", "ArrowUp", "Tab", "l")
    assert chromium.value(SERVERS) == ["web-9"]
    chromium.press("ArrowUp", "ArrowUp", "Tab", "ArrowDown", "ArrowDown")
    assert chromium.value(SERVERS) == ["web-9"]
    chromium.press("Tab", " ")
    assert chromium.value(SERVERS) == []
    chromium.press("Tab", "Tab", "Enter")
    assert len(chromium.value(SERVERS)) == 7
    chromium.press("Tab", "Enter")
    assert HOSTILE not in chromium.value(SERVERS)  # the list that contains it is collapsed
    heading = "document.querySelectorAll('#fix th button')[1]"
    for _ in range(40):
        if not chromium.value(f"document.activeElement === {heading}"):
            chromium.press("Tab")
    chromium.press("Enter")
    assert chromium.value(SERVERS)[1:4] == ["web-3", "web-9", "web-10"]
    chromium.press(" ")
    assert chromium.value(SERVERS)[1:4] == ["web-10", "web-9", "web-3"]
    assert chromium.value("document.activeElement.parentNode.getAttribute('aria-sort')") == "descending"


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A report with findings that are new, gone, urgent, and too many for the page."""
    folder = tmp_path_factory.mktemp("crowded")
    many = [finding(n, project=f"p{n % 3}", cell=f"cell{1 + n % 2}") for n in range(2300)]
    write_audit(folder, [*many[:2290], *(finding(n, project="p1") for n in range(5000, 5020))])
    return write_audit(folder, [*many, finding(3000, "report", "needs_person", project="p1", urgent=True)], STEPS)


def choose(chromium, **values):
    for name, value in values.items():
        key = "checked" if value is True else "value"
        chromium.value(f"document.querySelector('[name={name}]').{key} = {json.dumps(value)}")
    chromium.value("document.getElementById('filters').dispatchEvent(new Event('input'))")


@pytest.mark.slow
def test_filters_agree_with_the_csv_also_after_back(chromium, crowded):
    lines, page = rows(crowded), Path(crowded["files"]["html"])
    for chosen, columns in (
        ({"project": "p1 (id-p1)", "cell": "cell2"}, {"project": "p1", "cell": "cell2"}),
        ({"new": True}, {"new": "yes"}),
        ({"urgent": True}, {"urgent": "yes"}),
    ):
        chromium.open(page)
        choose(chromium, **chosen)
        matching = [line for line in lines if columns.items() <= line.items()]
        assert chromium.value(STATUS).startswith(f"{len(matching):,} of {len(lines):,} findings match.")
        to_fix = sum(line["group"] == "fix" for line in matching)
        said = chromium.value(
            "[...document.querySelectorAll('#fix p')].filter(p => p.checkVisibility()).map(p => p.innerText)"
        )
        assert said == ([f"{to_fix:,} leaked attachments."] if to_fix else [])
    chromium.open(Path(crowded["files"]["json"]))
    chromium.back()
    wait_for(
        lambda: chromium.value(f"document.readyState === 'complete' && {STATUS}"), "the filter to be applied again"
    )
    assert chromium.value(SERVERS) == ["web-3000"]


@pytest.mark.slow
def test_finding_is_found_by_its_id_on_a_phone_and_its_entry_accepts_it(chromium, crowded):
    wanted = finding(77)["id"]
    chromium.resize(390, 700)
    try:
        chromium.open(Path(crowded["files"]["html"]))
        assert chromium.value("document.documentElement.scrollWidth") <= 390
        chromium.value(f"document.getElementById('search').value = '{wanted}'")
        choose(chromium)
        assert chromium.value(SERVERS) == ["web-77"]
        row = "document.querySelector('.findings tbody tr:not([hidden])')"
        assert 0 <= chromium.value(f"{row}.getBoundingClientRect().top") < 600
        assert chromium.value(f"Math.min(...[...{row}.cells].map(cell => cell.offsetWidth))") > 300
        entries = yaml.safe_load(chromium.value(f"{row}.querySelector('.entry').textContent"))
    finally:
        chromium.call("Emulation.clearDeviceMetricsOverride")
    assert Accepted(parse(entries, "accepted"), now().date()).match(wanted, "leaked_attachment", [])


@pytest.mark.slow
@pytest.mark.parametrize("scripts", [True, False])
def test_long_list_that_is_closed_on_screen_is_printed(chromium, tmp_path, scripts):
    chromium.open(Path(write_audit(tmp_path, map(finding, range(210)))["files"]["html"]), scripts=scripts)
    assert chromium.value(SERVERS) == []
    assert chromium.printed_pages() > 15


@pytest.mark.slow
@pytest.mark.extra
def test_page_of_100000_findings_says_what_it_leaves_out_and_the_csv_has_all(chromium, tmp_path):
    flood = (finding(n, code=None if n % 2 else "unknown") for n in range(99_998))
    rare = [finding(100_001, project="small"), finding(100_002, "unbind_port", kind="leaked_port")]
    result = write_audit(tmp_path, [*flood, *rare])
    assert len(result["summary"]) <= 24
    assert result["totals"]["findings"] == 100_000
    assert len({row["id"] for row in rows(result)}) == 100_000
    chromium.open(Path(result["files"]["html"]))
    text = chromium.value("document.body.innerText")
    assert "leaves out 47,999 of them" in text
    assert "leaves out 48,001 of them" in text
    chromium.press(*TO_SEARCH, *"web-10000")
    assert sorted(chromium.value(SERVERS)) == ["web-100001", "web-100002"]
    assert "96,000 more were not searched" in chromium.value(STATUS)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    safe = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "-2+3": "'-2+3",
        "a;=cmd|x": "a;'=cmd|x",
        "a\n+1": "a\n'+1",
        "007": "'007",
        "1e5": "'1e5",
        "2025-03-04": "'2025-03-04",
        "TRUE": "'TRUE",
        'caf\u00e9, "b" \U0001f600': 'caf\u00e9, "b" \U0001f600',
        "web-1": "web-1",
    }
    result = write_audit(tmp_path, [finding(n, server=name) for n, name in enumerate(safe)])
    assert [row["server"] for row in rows(result)] == list(safe.values())


def test_report_says_what_is_new_and_what_is_gone_beyond_what_the_json_lists(tmp_path):
    def since(result):
        return json.loads(Path(result["files"]["json"]).read_text())["since_last_audit"]

    old = [finding(n, code="unknown") for n in range(1500)]
    assert since(write_audit(tmp_path, [*old, finding(2000), finding(2001)])) is None
    result = write_audit(tmp_path, [*old, finding(2001, "delete_volume"), finding(3000)], audit=False)
    changes = since(result)
    assert changes["new"] == 1
    assert [gone["server"] for gone in changes["gone_findings"]] == ["web-2000"]
    assert [row["server"] for row in rows(result) if row["new"] == "yes"] == ["web-3000"]
    assert "1 new finding, 1 gone." in result["summary"][-2]
    html = Path(result["files"]["html"]).read_text()
    assert html.count(">new</mark>") == 1
    assert "Gone since the last audit: 1" in html
    unchecked = write_audit(tmp_path, [], {"volumes": [{"failed": True, "msg": "Cinder is down."}]}, audit=False)
    assert since(unchecked)["gone"] == 0
    (tmp_path / "audit-latest.csv").unlink()
    (tmp_path / "audit-latest.json").resolve().with_suffix(".csv").unlink()
    assert since(write_audit(tmp_path, [finding(2000), finding(3000)], audit=False))["new"] == 1
    (tmp_path / "audit-latest.json").write_text("{")
    assert write_audit(tmp_path, old)["ok"]
