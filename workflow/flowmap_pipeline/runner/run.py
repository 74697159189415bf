"""A run as the workflow sees it: checked settings, samples in cohorts, and each job's options."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.layouts import source_files
from flowmap_pipeline.inputs.sheet import Sample, read_sheet
from flowmap_pipeline.runner.places import ROOT
from flowmap_pipeline.settings.reading import load_settings
from flowmap_pipeline.stages import STAGES


class Run:
    """Raises `InputError` if the configuration or the sample sheet has a fault."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.settings = load_settings(given)
        self.outdir = Path(self.settings.outdir).expanduser()
        toy_sheet = ROOT / "config/toy.tsv"
        self.sheet = sheet = Path(self.settings.samples or toy_sheet).expanduser()
        self.is_toy = sheet.resolve() == toy_sheet.resolve()
        base = self.outdir.absolute() / "toy" if self.is_toy else None
        samples = read_sheet(sheet, base=base, must_exist=not self.is_toy)
        self.samples = {sample.name: sample for sample in samples}
        self.cohorts: dict[str, list[Sample]] = {}
        for sample in samples:
            self.cohorts.setdefault(sample.cohort, []).append(sample)

    def portable_config(self, outdir: str) -> dict[str, Any]:
        """The configuration for a run in another folder, from which the results are at `outdir`."""
        config = self.settings.model_dump()
        geometry = config["geometry"]
        if geometry["new_cells"]:
            geometry["new_cells"] = str(Path(geometry["new_cells"]).expanduser().absolute())
        return config | {"samples": str(self.sheet.absolute()), "outdir": outdir}

    def check_for_cluster(self, outdir: object, others: Iterable[object]) -> None:
        """Refuse the names, paths and `others` that a job script would hand to the shell.

        Snakemake quotes them as Python does, which does not always suit a shell, and leaves them
        bare if they start with a quote.
        """
        # It wraps a name that has a comma in double quotes.
        names = [f'"{name}"' if "," in name else name for name in [*self.samples, *self.cohorts]]
        texts = [f"{outdir}/{name}" for name in names]
        texts += [path for name in self.samples for path in self.sources(name)]
        texts.append(self.portable_config("")["geometry"]["new_cells"])
        for text in map(str, [*texts, *others]):
            if re.search(r"""^['"]|\\""", text) or ("'" in text and re.search(r'[$`"]', text)):
                raise InputError(
                    f"{text} cannot be passed safely to a cluster job. Rename it so that it does "
                    """not start with a quote, hold a backslash, or mix ' with any of $ ` "."""
                )

    def settings_of(self, stage: str) -> str:
        return json.dumps(self.settings.select(*STAGES[stage].settings))

    def sources(self, name: str) -> list[str]:
        """The files that importing a sample reads."""
        sample = self.samples[name]
        if self.is_toy:
            return [str(self.outdir / "toy" / sample.path.name)]
        table = [sample.metadata] if sample.metadata else []
        return [str(path) for path in source_files(sample.path) + table]

    def source(self, name: str) -> str:
        """The part of a sample's row that its import depends on."""
        sample = self.samples[name]
        fields = ("name", "path", "metadata", "suspension")
        row = {field: getattr(sample, field) for field in fields} | {"fixed": list(sample.design)}
        if self.is_toy:
            row["path"] = self.sources(name)[0]
        return json.dumps(row, default=str)

    def rows(self, cohort: str) -> list[str]:
        """The part of each sample's row that goes into ``obs``."""
        samples = self.cohorts[cohort]
        return [json.dumps({"sample": s.name, **s.design, **s.extra}) for s in samples]
