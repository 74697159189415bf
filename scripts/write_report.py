"""Write a cohort's report: one HTML file that needs nothing else."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.report.page import render
from flowmap_core.store import Steps


def main(
    steps: list[Path],
    flow: Path,
    cohort: str,
    settings: Settings,
    out: Output,
    sections: list[Path] = [],  # noqa: B006 (never changed)
) -> None:
    page = render(Steps(*steps), cohort, flow, sections, settings["figures"])
    out.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    run(main)
