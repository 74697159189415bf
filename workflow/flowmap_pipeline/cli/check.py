"""``flowmap check``."""

from argparse import Namespace
from pathlib import Path

from flowmap_core.result import Key
from flowmap_pipeline.cli.options import given_settings
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.layouts import recognise
from flowmap_pipeline.inputs.sheet import Sample
from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.settings.model import Input

# Reading stops at either limit, so that the answer comes in seconds.
MOST_SAMPLES, MOST_BYTES = 24, 10**9


def check(options: Namespace) -> None:
    """Validate the settings, the sheet and the counts, and show what was recognised."""
    study = Run(given_settings(options))
    if study.is_toy:
        raise InputError("Name a sample sheet of your own with --samples.")
    faults, n_read, bytes_read = [], 0, 0
    for cohort, samples in study.cohorts.items():
        print(f"Cohort {cohort}")
        for sample in samples:
            print(describe_row(sample), flush=True)
            if sample.name in study.library_of:
                print(f"    its reads will be counted with {study.annotation}")
                n_read += 1
            elif options.all or (n_read < MOST_SAMPLES and bytes_read < MOST_BYTES):
                n_read += 1
                bytes_read += sum(Path(path).stat().st_size for path in study.sources(sample.name))
                try:
                    print(describe_counts(sample, study.settings.input))
                except InputError as error:
                    faults.append(str(error))
    if n_read < len(study.samples):
        print(f"Only the first {n_read} samples were read in full. Add --all to read every one.")
    if faults:
        raise InputError("\n  - ".join(["These samples cannot be imported:", *faults]))
    print("No faults found.")


def describe_row(sample: Sample) -> str:
    layout = recognise(sample.path)
    design = "".join(f", {key} {value}" for key, value in sample.design.items())
    unfiltered = "unfiltered " if layout.unfiltered else ""
    return f"  {sample.name}{design}: {unfiltered}{layout.format} at {layout.location}"


def describe_counts(sample: Sample, settings: Input) -> str:
    from flowmap_pipeline.stages.import_sample import (
        import_sample,  # slow to import, and only used here
    )

    adata = import_sample(
        sample.name,
        sample.path,
        metadata=sample.metadata,
        suspension=sample.suspension,
        settings=settings,
        fixed=list(sample.design),
        rows=sample.rows,
    )
    record = Key.IMPORT.of(adata)
    facts = [f"{adata.n_obs:,} cells x {adata.n_vars:,} genes"]
    facts += [f"labels from '{record['labels']}'" if record["labels"] else "no labels"]
    if sample.metadata:
        facts.append(f"metadata matched at {record['match_rate']:.0%}")
    facts += [f"your own {name}" for name in adata.obsm if name != Key.DESIGN.entry]
    return f"    {'; '.join(facts)}"
