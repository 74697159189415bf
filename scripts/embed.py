"""Lay the cells out with UMAP, or take the user's embedding."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.embed import embed


def main(steps: list[Path], settings: Json, out: Output) -> None:
    on_files(embed, steps, settings, out)


if __name__ == "__main__":
    run(main)
