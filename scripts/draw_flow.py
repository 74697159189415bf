"""Draw the figures that do not depend on tau."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.plots.files import save
from flowmap_core.steps.figures import flow_figures
from flowmap_core.store import Steps


def main(steps: list[Path], settings: Settings, out: Output) -> None:
    save(flow_figures(Steps(*steps), settings["figures"]), out, settings["figures"]["dpi"])


if __name__ == "__main__":
    run(main)
