"""The tutorial's own commands, on the test data in place of the download."""

import os
import re
import shutil
import sys

import pandas as pd
import pytest
from deployment.commands import FLOWMAP, call
from running import ROOT

pytestmark = pytest.mark.deployment


def test_the_tutorial_leads_to_the_fates_and_the_figure(tmp_path, shared_data):
    shutil.copyfile(shared_data / "pancreas_full.h5ad", tmp_path / "pancreas.h5ad")
    blocks = re.findall(r"(?s)```(bash|python)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    programs = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    path = f"{FLOWMAP.parent}{os.pathsep}{os.environ['PATH']}"
    printed = [call(tmp_path, *programs[kind], code, PATH=path) for kind, code in blocks]
    assert "Ngn3 high EP -> Pre-endocrine" in printed[1] and len(printed[1].splitlines()) <= 30

    cohort = tmp_path / "results/cohorts/all"
    genes = pd.read_csv(cohort / "geometry/fate_genes.tsv", sep="\t").groupby("fate").head(20)
    best = genes.groupby("fate")["gene"].agg(set)
    assert "Gcg" in best["Alpha"] and "Ins2" in best["Beta"]
    assert "Sst" in best.get("Delta", ()) or "Ghrl" in best.get("Epsilon", ())
    for name in ("figures/overview.pdf", "robustness/robustness.pdf"):
        assert (cohort / name).stat().st_size
    assert (tmp_path / "my_figure.pdf").stat().st_size
