import pytest

from tests.pages import blocks_of, pages_with_code, run_page


@pytest.mark.parametrize("page", pages_with_code(frameworks=True), ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    assert run_page(page, tmp_path) == len(blocks_of(page))
