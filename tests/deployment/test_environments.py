import re
import sys

import anndata as ad
import pytest
from deployment.commands import USE_CONDA, call
from running import ROOT

from flowmap_pipeline.runner.code import script_command

pytestmark = pytest.mark.deployment

LOAD_SCRIPTS = """
import runpy, sys
for script in sys.argv[1:]:
    runpy.run_path(script)
"""
EMBEDS = ["embed", "embed_with_velocity"]
RULE = """
rule:
    output: touch("{name}.done")
    conda: {environment!r}
    params: words={words!r}
    shell: "{{params.words:q}}"
"""


def test_the_toy_cohort_runs_in_the_rules_own_environments(conda_toy):
    versions = ad.read_h5ad(conda_toy / "cohorts/all/flowmap.h5ad").uns["flowmap"]["versions"]
    assert {step["python"][:4] for step in versions.values()} == {"3.12"}
    report = (conda_toy / "cohorts/all/report.html").read_text(encoding="utf-8")
    assert "scored with CellRank 2.2" in report  # from its own environment


@pytest.mark.usefixtures("environments")
def test_each_environment_imports_its_scripts_even_the_optional_ones(tmp_path):
    rules = "".join(path.read_text() for path in (ROOT / "workflow/rules").glob("*.smk"))
    scripts = {}
    for choices, used in re.findall(r"(?s)conda:(.*?)threads:.*?script=script(.*?)\n", rules):
        paths = [
            str(ROOT / f"scripts/{name}.py") for name in re.findall(r'"(\w+)"', used) or EMBEDS
        ]
        for name in re.findall(r"envs/(\w+)", choices):
            scripts.setdefault(name, []).extend(paths)
    assert set(scripts) == {path.stem for path in ROOT.glob("envs/*.yaml")}

    (tmp_path / "load.py").write_text(LOAD_SCRIPTS)
    *launch, _ = script_command("embed", draws=False, in_conda=True)
    with (tmp_path / "Snakefile").open("w") as file:
        for name, paths in scripts.items():
            environment, words = str(ROOT / f"envs/{name}.yaml"), [*launch, "load.py", *paths]
            file.write(RULE.format(name=name, environment=environment, words=words))
    targets = [f"{name}.done" for name in scripts]
    call(tmp_path, sys.executable, "-m", "snakemake", *targets, "--cores", 2, *USE_CONDA)
