"""The manual's links lead somewhere, and it names the commands and messages that the product has."""

import re

from queen.supervisor.cli.arguments import COMMANDS
from tests.support.case import Case
from tests.support.manual import BLOCK
from tests.support.programs import ROOT

DOCS = ROOT / "docs"


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def quoted_in_first_column(page):
    cells = re.findall(r"(?m)^\| ([^|]*) \|", prose(page))
    return re.findall(r"`([^`]+)`", " ".join(cells))


class PageTests(Case):
    def test_every_relative_link_resolves(self):
        pages = [ROOT / "README.md", *DOCS.glob("*.md")]
        self.assertEqual([(page.name, link) for page in pages for link in broken_links(page)], [])

    def test_a_broken_link_would_be_caught(self):
        page = self.folder() / "page.md"
        page.write_text("# It's `here`\n[a](#its-here) [b](page.md#gone) [c](gone.md) [d](https://x.test)")
        self.assertEqual(list(broken_links(page)), ["page.md#gone", "gone.md"])

    def test_the_table_of_commands_is_complete(self):
        self.assertCountEqual(quoted_in_first_column(DOCS / "operating.md"), COMMANDS)

    def test_troubleshooting_quotes_words_that_the_source_has(self):
        source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
        quotes = quoted_in_first_column(DOCS / "troubleshooting.md")
        self.assertTrue(quotes)
        self.assertEqual([quote for quote in quotes if quote not in source], [])
