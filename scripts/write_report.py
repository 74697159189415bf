"""Write a cohort's report: one HTML file that needs nothing else."""

from pathlib import Path

from flowmap_pipeline.report.page import FIGURES, render
from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages import STAGES
from flowmap_pipeline.store.reading import Steps


def main(steps: list[Path], figures: list[Path], cohort: str, settings: Json, out: Output) -> None:
    paths = [path for folder in figures for path in folder.glob("*.png") if path.stem in FIGURES]
    paths += filter(Path.is_file, figures)  # those of the optional analyses
    images = {path.stem: path.read_bytes() for path in paths}
    data = Steps(*steps, stage=STAGES["write_report"])
    out.write_text(render(data, cohort, images, Figures(**settings["figures"])), encoding="utf-8")


if __name__ == "__main__":
    run(main)
