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
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
