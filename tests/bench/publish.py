# SPDX-License-Identifier: Apache-2.0
"""Copies the latest results into docs/, and rewrites the tables made from them.

In the README and the pages under docs/, whatever stands between
`<!-- bench:NAME -->` and `<!-- /bench -->` is replaced. NAME is one of the
overviews, or else a workload. A workload that was not run keeps its last result.
"""

import re
import shutil

from bench.overview import OVERVIEWS, Reports
from bench.report import Report, markdown_table
from bench.workloads import WORKLOADS
from support import build

_RESULTS = build.BUILD / "bench"
_DOCS = build.ROOT / "docs"
_PUBLISHED = _DOCS / "benchmarks"
_BLOCK = re.compile(r"(<!-- bench:([\w-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)


def _collect() -> Reports:
    _PUBLISHED.mkdir(exist_ok=True)
    reports = {}
    for name in WORKLOADS:
        fresh, kept = _RESULTS / f"{name}.json", _PUBLISHED / f"{name}.json"
        if fresh.exists():
            Report.load(fresh)  # raises if it is not one of today's
            shutil.copy(fresh, kept)
        if kept.exists():
            reports[name] = Report.load(kept)
        else:
            print(f"{name} has not been measured")
    return reports


def _block(name: str, reports: Reports) -> str | None:
    if name in OVERVIEWS:
        return OVERVIEWS[name](reports)
    if name not in WORKLOADS:
        raise SystemExit(f"bench:{name} is neither a workload nor an overview")
    return markdown_table(reports[name].table) if name in reports else None


def main() -> None:
    reports = _collect()

    def fill(block: re.Match[str]) -> str:
        return (
            f"{block[1]}\n{_block(block[2], reports) or 'Not measured.'}\n\n{block[3]}"
        )

    for page in (build.ROOT / "README.md", *_DOCS.glob("*.md")):
        old = page.read_text(encoding="utf-8")
        new = _BLOCK.sub(fill, old)
        if new != old:
            page.write_text(new, encoding="utf-8")
            print(f"updated {page.relative_to(build.ROOT)}")


if __name__ == "__main__":
    main()
