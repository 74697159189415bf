"""Write a cohort's report: one HTML file that needs nothing else."""

from pathlib import Path

from flowmap_pipeline.report.page import FIGURES, render
from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages import STAGES
from flowmap_pipeline.store.reading import Steps


def main(steps: list[Path], figures: list[Path], cohort: str, settings: Json, out: Output) -> None:
    flow, *sections = figures
    paths = [*(path for path in flow.glob("*.png") if path.stem in FIGURES), *sections]
    images = {path.stem: path.read_bytes() for path in paths}
    data = Steps(*steps, stage=STAGES["write_report"])
    out.write_text(render(data, cohort, images, Figures(**settings["figures"])), encoding="utf-8")


if __name__ == "__main__":
    run(main)
