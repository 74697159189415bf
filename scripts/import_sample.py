"""Read one sample's counts, and the user's annotations, into a clean AnnData file."""

from pathlib import Path

from flowmap_core.inputs.sample import import_sample
from flowmap_core.job import Output, Settings, run


def main(sample: Settings, settings: Settings, out: Output) -> None:
    adata = import_sample(
        sample["name"],
        Path(sample["path"]),
        metadata=sample["metadata"] and Path(sample["metadata"]),
        suspension=sample["suspension"],
        settings=settings["input"],
    )
    adata.write_h5ad(out, convert_strings_to_categoricals=False)


if __name__ == "__main__":
    run(main)
