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

from flowmap_core.plan.geometry import USUAL, Analysis

ROOT = Path(__file__).parents[1]


def run_job(analysis: Analysis, result: Path, folder: Path) -> None:
    settings = yaml.safe_load((ROOT / "config/config.yaml").read_bytes())
    step, tables, figures, section = analysis.outputs(folder).values()
    options: dict[str, list] = {
        "analysis": [analysis.name],
        "steps": [result, *(step.with_stem(name) for name in analysis.reads)],
        "settings": [json.dumps({key: settings[key] for key in ("seed", "geometry", "figures")})],
        "out": [step],
        "tables": tables,
        "figures": figures,
        "section": [section],
        "log": [folder / f"{analysis.name}.log"],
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
        for analysis in USUAL:
            run_job(analysis, result, Path(folder))
            now, used = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            figures = now - previous, now - start, used.ru_utime + used.ru_stime
            print(analysis.name, *(f"{x:.1f}" for x in (*figures, used.ru_maxrss / 1e6)), sep="\t")
            previous = now


if __name__ == "__main__":
    main()
