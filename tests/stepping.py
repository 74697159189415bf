"""Running the workflow's scripts inside the test process, which spares their start-up."""

import runpy
from functools import cache

from running import ROOT

from flowmap_pipeline.settings.reading import load_settings
from flowmap_pipeline.stages.simulate_toy import draw_cells, make_tissue
from flowmap_pipeline.store.reading import Steps

TO_VELOCITY = ("estimate_velocity",)
TO_REFIT = (*TO_VELOCITY, "refit_velocities")
TO_SPLINE = (*TO_VELOCITY, "embed", "fit_spline")
TO_ARROWS = (*TO_REFIT, "embed", "fit_spline", "project_velocities")


def simulated(cells=400, *, shape="fork", genes=200, depth=2000, tissue=0, seed=0, **options):
    kinetics = make_tissue(shape, genes=genes, depth=depth, seed=tissue)
    return draw_cells(kinetics, cells, seed=seed, **options)


@cache
def script(name):
    return runpy.run_path(str(ROOT / "scripts" / f"{name}.py"))["main"]


class Analysis:
    """Imports and preprocesses `samples`, a dictionary of AnnData objects, in `folder`.

    `sheet` gives further columns of the sample sheet, each with a value for every sample.
    """

    def __init__(self, folder, samples, sheet=None, **config):
        self.folder, self.settings = folder, load_settings(config).model_dump()
        folder.mkdir(exist_ok=True)
        counts, rows = [], []
        for number, (name, adata) in enumerate(samples.items()):
            row = {key: values[number] for key, values in (sheet or {}).items()}
            source = {"name": name, "path": folder / f"{name}.h5ad", "suspension": "cell"}
            source["fixed"] = list(row)
            adata.write_h5ad(source["path"])
            counts.append(folder / f"{name}.counts.h5ad")
            source["metadata"] = row.pop("metadata", None)
            script("import_sample")(sample=source, settings=self.settings, out=counts[-1])
            rows.append({"sample": name, **row})
        self.files = [folder / "preprocess.h5"]
        script("preprocess")(counts, rows, self.settings, self.files[0], [])

    def run(self, *names):
        for name in names:
            self.files.append(self.call(name))
        return self

    def call(self, name, label="", **arguments):
        main, out = script(name), self.folder / f"{name}{label}.h5"
        if "tables" in main.__annotations__:
            arguments["tables"] = []
        main(steps=self.files, settings=self.settings, out=out, **arguments)
        return out

    def run_dynamics(self):
        blocks = range(self.settings["velocity"]["jobs"])
        fits = [self.call("fit_dynamics", block, block=block) for block in blocks]
        self.files += fits
        self.files.append(self.call("gather_dynamics"))
        return self

    @property
    def data(self):
        return Steps(*self.files)

    def table(self, name):
        return self.data.uns["flowmap"]["tables"][name]
