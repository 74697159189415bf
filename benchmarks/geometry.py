"""Time the geometry analyses of a finished cohort, each as the job that the workflow runs."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

ROOT = Path(__file__).parents[1]
TABLES = {
    "field": ["field"],
    "fixed_points": ["fixed_points"],
    "curvature": ["curvature", "curvature_cells", "steering_genes"],
    "paths": ["paths", "path_points", "path_genes"],
    "gene_gradients": ["gene_gradients"],
    "pseudotime": ["pseudotime", "pseudotime_cells"],
    "fates": ["fates", "fate_cells"],
}


def run_job(name: str, result: Path, folder: Path) -> None:
    settings = yaml.safe_load((ROOT / "config/config.yaml").read_bytes())
    options: dict[str, list] = {
        "analysis": [name],
        "steps": [result, *folder.glob("*.h5")],
        "settings": [json.dumps({key: settings[key] for key in ("seed", "geometry", "figures")})],
        "out": [folder / f"{name}.h5"],
        "tables": [folder / f"{table}.tsv" for table in TABLES[name]],
        "figures": [folder / f"{name}.png", folder / f"{name}.pdf"],
        "section": [folder / f"{name}.json"],
        "log": [folder / f"{name}.log"],
    }
    words = [word for key, values in options.items() for word in (f"--{key}", *values)]
    command = [sys.executable, ROOT / "scripts/analyse_geometry.py", *words]
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path, help="a cohort's flowmap.h5ad")
    result = parser.parse_args().result
    start = previous = time.perf_counter()
    print("analysis\tseconds\tseconds so far\tCPU seconds so far\tpeak GB so far")
    with TemporaryDirectory() as folder:
        for name in TABLES:
            run_job(name, result, Path(folder))
            now, used = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            figures = now - previous, now - start, used.ru_utime + used.ru_stime
            print(name, *(f"{x:.1f}" for x in (*figures, used.ru_maxrss / 1e6)), sep="\t")
            previous = now


if __name__ == "__main__":
    main()
