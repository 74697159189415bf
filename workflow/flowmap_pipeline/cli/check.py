"""``flowmap check``."""

import logging
import sys
from argparse import Namespace
from logging.handlers import BufferingHandler
from pathlib import Path

from flowmap_pipeline.cli.options import given_settings
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.layouts import recognise
from flowmap_pipeline.inputs.sheet import Sample
from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.words import counted

# Reading stops at either limit, so that the answer comes in seconds.
MOST_SAMPLES, MOST_BYTES = 24, 10**9


def check(options: Namespace) -> None:
    """Validate the settings, the sheet and the counts, and show what was recognised."""
    from flowmap_pipeline.cli.survey import Survey  # slow to import, and only used here

    study = Run(given_settings(options))
    if study.is_toy:
        raise InputError("Name a sample sheet of your own with --samples.")
    warnings = BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("flowmap_pipeline").addHandler(warnings)
    faults, n_read, bytes_read = [], 0, 0
    for cohort, samples in study.cohorts.items():
        print(f"Cohort {cohort}")
        survey = Survey(study.settings)
        for sample in samples:
            print(describe_row(sample), flush=True)
            if sample.name in study.library_of:
                print(f"    its reads will be counted with {study.annotation}")
                n_read += 1
            elif options.all or (n_read < MOST_SAMPLES and bytes_read < MOST_BYTES):
                n_read += 1
                bytes_read += sum(Path(path).stat().st_size for path in study.sources(sample.name))
                try:
                    print(f"    {survey.read(sample)}")
                except InputError as error:
                    faults.append(str(error))
        if survey.count:
            faults += survey.unknown_names(cohort, whole=survey.count == len(samples))
    if n_read < len(study.samples):
        print(f"Only the first {n_read} samples were read in full. Add --all to read every one.")
    texts = dict.fromkeys(record.getMessage() for record in warnings.buffer)
    print(*(f"Warning: {text}\n" for text in texts), sep="", end="")
    if faults:
        raise InputError("\n  - ".join(["A run would stop at these faults:", *faults]))
    print(
        f"A run can start, but read the {counted(len(texts), 'warning')} first."
        if texts
        else "No faults found."
    )


def describe_row(sample: Sample) -> str:
    layout = recognise(sample.path)
    design = "".join(f", {key} {value}" for key, value in sample.design.items())
    unfiltered = "unfiltered " if layout.unfiltered else ""
    return f"  {sample.name}{design}: {unfiltered}{layout.format} at {layout.location}"
