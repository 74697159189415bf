"""Draw the figures that show single genes."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages import STAGES
from flowmap_pipeline.stages.draw_genes import draw_genes
from flowmap_pipeline.store.figures import save_all
from flowmap_pipeline.store.reading import Steps


def main(steps: list[Path], settings: Json, out: Output, threads: int = 1) -> None:
    data, figures = Steps(*steps, stage=STAGES["draw_genes"]), Figures(**settings["figures"])
    save_all(draw_genes(data, figures), out, figures.dpi, threads)


if __name__ == "__main__":
    run(main)
