"""A sheet taken as far as preprocessing, by the workflow's own scripts."""

import json

from inputs.writers import lines, random_barcodes
from stepping import script, simulated

from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.store.reading import Steps


def library(seed, cells=120, **options):
    adata = simulated(cells, genes=80, seed=seed, **options)
    adata.obs_names = random_barcodes(cells, 100 + seed)
    adata.obs = adata.obs[["clusters"]]
    return adata


def study(folder, sheet, **config):
    """`sheet` is the lines of a CSV file, or the name of the counts."""
    path = folder / sheet if isinstance(sheet, str) else lines(folder / "sheet.csv", sheet)
    run = Run({"samples": path, **config})
    settings, number = run.settings.model_dump(), len(list(folder.glob("*.h5")))
    counts = [folder / f"{name}.{number}.imported" for name in run.samples]
    for name, out in zip(run.samples, counts, strict=True):
        script("import_sample")(json.loads(run.source(name)), settings, out)
    rows = [json.loads(row) for row in run.rows("all")]
    script("preprocess")(counts, rows, settings, folder / f"{number}.h5", [])
    return Steps(folder / f"{number}.h5")


def table(data, name):
    return data.uns["flowmap"]["tables"][name]


def sizes(data):
    return data.obs["sample"].value_counts(sort=False).to_dict()
