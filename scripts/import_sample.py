"""Read one sample's counts, and the user's annotations, into a clean AnnData file."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.settings.model import Input
from flowmap_pipeline.stages.import_sample import import_sample, write_counts


def main(sample: Json, settings: Json, out: Output) -> None:
    tables = sample["metadata"] or []
    adata = import_sample(
        sample["name"],
        Path(sample["path"]),
        metadata=list(map(Path, tables if isinstance(tables, list) else [tables])),
        suspension=sample["suspension"],
        settings=Input(**settings["input"]),
        fixed=sample["fixed"],
        rows=sample.get("rows", 1),
    )
    write_counts(adata, out)


if __name__ == "__main__":
    run(main)
