import re

from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.catalog import ALL_KINDS

from tests.lab.paths import ROOT
from tools import generate


def test_every_kind_of_finding_is_in_the_docs():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [kind for kind in ALL_KINDS if f"`{kind}`" not in pages] == []


def test_no_example_archives_sooner_than_the_default():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "plugins/modules/nova_archive_deleted.py"]
    example = re.compile(
        r"(?:archive_older_than(?:: | ?= ?)|nova_archive_deleted.*older_than=|^    older_than: )(\d+)d", re.M
    )
    assert min(int(days) for page in pages for days in example.findall(page.read_text())) >= 62


def test_generated_files_are_up_to_date():
    for name, text in generate.files():
        assert (ROOT / name).read_text() == text, f"{name} is out of date. Run `make generate`."


def test_links_in_the_docs_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("roles/*/README.md")):
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], page.name


def test_pages_that_the_code_names_exist():
    named = {name for file in ROOT.glob("plugins/**/*.py") for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))) <= 20_000
