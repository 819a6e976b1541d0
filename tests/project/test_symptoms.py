"""Every error text that docs/tickets.md quotes is in the source of the service that it names."""

import re

import pytest

from tests.lab.paths import OPENSTACK, ROOT

PACKAGES = {"Nova": ["nova"], "Cinder": ["cinder"], "Neutron": ["neutron", "neutron_lib"], "Placement": ["placement"]}
QUOTES = re.findall(rf"({'|'.join(PACKAGES)}): `([^`]+)`", (ROOT / "docs/tickets.md").read_text())
# Matches the place where one string literal ends and the next one begins.
JOINT = re.compile(r"""["']\s*\n\s*f?["']""")


@pytest.mark.parametrize("service", PACKAGES)
def test_quoted_errors_are_the_services_own(service):
    (site,) = OPENSTACK.glob("lib/python*/site-packages")
    files = (file for package in PACKAGES[service] for file in (site / package).rglob("*.py"))
    source = JOINT.sub("", "".join(file.read_text() for file in files if "tests" not in file.relative_to(site).parts))
    quotes = [quote for name, quote in QUOTES if name == service]
    assert quotes
    for quote in quotes:
        pattern = ".{1,80}".join(re.escape(part) for part in quote.strip(". ").split("..."))
        assert re.search(pattern, source), quote
