import re

import pytest

from tests.pages import PAGES, pages_with_code, run_page


@pytest.mark.parametrize("page", pages_with_code(frameworks=False), ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    assert run_page(page, tmp_path) == page.read_text(encoding="utf-8").count("```python")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
