"""Draw the figures of the transition scores, into one folder with those of the flow."""

import shutil
from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.plots.files import save
from flowmap_core.steps.figures import score_figures
from flowmap_core.store import Steps


def main(steps: list[Path], flow: Path, settings: Settings, out: Output) -> None:
    shutil.copytree(flow, out, ignore=shutil.ignore_patterns(".*"))
    save(score_figures(Steps(*steps), settings["figures"]), out, settings["figures"]["dpi"])


if __name__ == "__main__":
    run(main)
