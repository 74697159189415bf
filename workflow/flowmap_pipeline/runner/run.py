"""A run as the workflow sees it: checked settings, samples in cohorts, and each job's options."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.layouts import (
    READS,
    Layout,
    recognise,
    run_folder,
    source_files,
    table_files,
)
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
        layouts = {} if self.is_toy else {s.name: recognise(s.path) for s in samples}
        reads = {name: layout for name, layout in layouts.items() if layout.format == READS}
        # Cell Ranger's reads are counted once for each BAM file, whatever its samples are called.
        self.library_of = {name: library_name(layout.location) for name, layout in reads.items()}
        self.libraries: dict[str, Layout] = {self.library_of[n]: x for n, x in reads.items()}
        gtf = self.settings.input.annotation
        self.annotation = Path(gtf).expanduser().absolute() if gtf else None
        if reads and not (self.annotation and self.annotation.is_file()):
            raise InputError(
                f"Sample {next(iter(reads))} is Cell Ranger's output, whose reads have to be "
                f"counted{f', and there is no file {gtf}' if gtf else ''}. Set input.annotation to "
                "the GTF file of the reference that it was run with (genes/genes.gtf.gz)."
            )

    def portable_config(self, outdir: str) -> dict[str, Any]:
        """The configuration for a run in another folder, from which the results are at `outdir`."""
        config = self.settings.model_dump()
        geometry = config["geometry"]
        if geometry["new_cells"]:
            geometry["new_cells"] = str(Path(geometry["new_cells"]).expanduser().absolute())
        config["input"]["annotation"] = self.annotation and str(self.annotation)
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
        texts += [path for name in self.libraries for path in self.reads(name).values()]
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
        counts = [self.counted(name)] if name in self.library_of else source_files(sample.path)
        return [str(path) for path in counts + table_files(sample.metadata)]

    def source(self, name: str) -> str:
        """The part of a sample's row that its import depends on."""
        sample = self.samples[name]
        fields = ("name", "path", "metadata", "suspension", "rows")
        row = {field: getattr(sample, field) for field in fields} | {"fixed": list(sample.design)}
        if self.is_toy or name in self.library_of:
            row["path"] = self.sources(name)[0]
        return json.dumps(row, default=str)

    def reads(self, library: str) -> dict[str, str]:
        """The files that counting a library reads."""
        files = self.libraries[library].files | {"gtf": self.annotation}
        return {role: str(path) for role, path in files.items()}

    def counted(self, name: str) -> Path:
        return self.outdir / "libraries" / self.library_of[name] / "counts.h5ad"

    def rows(self, cohort: str) -> list[str]:
        """The part of each sample's row that goes into ``obs``."""
        samples = self.cohorts[cohort]
        return [json.dumps({"sample": s.name, **s.design, **s.extra}) for s in samples]


def library_name(bam: Path) -> str:
    """The name of the run's or sample's folder, with a digest that tells namesakes apart."""
    folder = run_folder(bam).name
    digest = hashlib.sha256(bytes(bam.resolve())).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', folder)[:100]}-{digest}"
