"""Runs the Python blocks of a page of the manual, in order: `python -m tests.pages PAGE`."""

import re
import sys
from pathlib import Path

from tests.processes import ROOT, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FRAMEWORK = re.compile(
    r"^\s*(import|from) (dask|jax|paddle|torch|transformers|opyard\.torch)\b", re.MULTILINE
)


def blocks_of(page):
    """Each block, after enough blank lines that tracebacks give the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(1)) + block[1] for block in _BLOCK.finditer(text)
    ]


def pages_with_code(*, frameworks):
    """The pages that do, or don't, need what only `make test-interop` installs."""
    code = {page: "".join(blocks_of(page)) for page in PAGES}
    return [
        page for page in code if code[page] and bool(_FRAMEWORK.search(code[page])) == frameworks
    ]


def run_page(page, folder):
    """Run a page in a fresh process, and return how many blocks ran to their end."""
    done = run(sys.executable, "-m", "tests.pages", page, cwd=folder)
    return int(done.stdout.split()[-1])


if __name__ == "__main__":
    page, namespace = Path(sys.argv[1]), {"__name__": "__main__"}
    blocks = blocks_of(page)
    for block in blocks:
        exec(compile(block, page, "exec"), namespace)
    print(f"\nBlocks run: {len(blocks)}")
