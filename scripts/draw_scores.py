"""Draw the figures of the transition scores, into one folder with the earlier figures."""

import shutil
from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages import STAGES
from flowmap_pipeline.stages.draw_scores import draw_scores
from flowmap_pipeline.store.figures import save_all
from flowmap_pipeline.store.reading import Steps


def main(steps: list[Path], earlier: list[Path], settings: Json, out: Output) -> None:
    data, figures = Steps(*steps, stage=STAGES["draw_scores"]), Figures(**settings["figures"])
    for folder in earlier:
        shutil.copytree(folder, out, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    save_all(draw_scores(data, figures), out, figures.dpi)


if __name__ == "__main__":
    run(main)
