"""The manual's examples run, and its links lead somewhere.

On each page, in one new folder: a block with `title="FILE"` is written to that file, and a `bash`
block is run.
"""

import os
import re

import pytest
from harness import BARCA, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
WITH_EXAMPLES = [page for page in PAGES if "```bash" in page.read_text()]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_a_page_s_examples_run(new_project, page):
    new_project.env["PATH"] = f"{BARCA.parent}{os.pathsep}{os.environ['PATH']}"
    for name in "barca.toml", "witness.py", ".witness":
        (new_project.root / name).unlink()
    for language, details, text in BLOCK.findall(page.read_text()):
        if title := re.search(r'title="([^"]+)"', details):
            new_project.write(title[1], text.encode())
        elif language == "bash":
            new_project.barca("-e", "-o", "pipefail", "-c", text, program="bash")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_links_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_links_to_sections_exist(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)", BLOCK.sub("", page.read_text())):
        text = BLOCK.sub("", (page.parent / (file or page.name)).read_text())
        titles = [re.sub(r"[^\w -]", "", title) for title in re.findall(r"(?m)^#+ (.*)", text)]
        assert anchor in [title.lower().replace(" ", "-") for title in titles], file


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
