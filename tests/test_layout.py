"""The shape of the code: which way imports point, and what each stage declares."""

import ast
import inspect
import json
import re
import subprocess
import sys

import pytest
from deployment.commands import every_option, flowmap

from flowmap_core.result import QUALITY, SPACES, Key, Table
from flowmap_pipeline.notebook.analyse import function_of
from flowmap_pipeline.runner.places import CORE, PACKAGE, SNAKEFILE
from flowmap_pipeline.settings.reading import fields
from flowmap_pipeline.stages import ANALYSIS, GEOMETRY, STAGES
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

# Each may import those before it.
LAYERS = [f"flowmap_core.{name}" for name in ("result", "maths", "geometry", "plots")]
LAYERS += [
    f"flowmap_pipeline.{name}"
    for name in "errors nested words estimators settings inputs store report stages runner".split()  # noqa: SIM905
]
LAYERS += ["flowmap_pipeline.notebook", "flowmap_pipeline.cli"]
NOT_IN_CORE = {"scanpy", "scvelo", "snakemake", "pydantic", "yaml", "h5py", "pathlib", "os", "io"}


def imports():
    """Each module of both packages, with what it imports anywhere in its code."""
    found = {}
    for package in (CORE, PACKAGE):
        for path in package.rglob("*.py"):
            name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            names = found[name.removesuffix(".__init__")] = set()
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    names |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    names |= {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
    return found


def test_imports_point_one_way():
    for module, names in imports().items():
        if "." in module:
            own = LAYERS.index(".".join(module.split(".")[:2]))
            used = {".".join(name.split(".")[:2]) for name in names}
            assert not used & set(LAYERS[own + 1 :]), module
        if module.startswith("flowmap_core"):
            assert not {name.split(".")[0] for name in names} & {*NOT_IN_CORE, PACKAGE.name}, module


def test_the_library_stays_small():
    assert sum(len(path.read_bytes().splitlines()) for path in CORE.rglob("*.py")) <= 4025


def test_only_stages_that_draw_reach_the_plots_or_the_report():
    """Their code is left out of the other stages' digest."""
    graph = imports()
    for stage in (stage for stage in STAGES.values() if not stage.draws):
        reached = {
            name for name in graph if f"{name}.".startswith(f"{PACKAGE.name}.stages.{stage.name}.")
        }
        assert reached
        while more := set().union(*(graph[name] for name in reached)) & graph.keys() - reached:
            reached |= more
        assert not [name for name in reached if {"plots", "report"} & set(name.split("."))]


def test_importing_the_packages_or_planning_loads_no_scientific_library():
    code = "import sys, flowmap_core, flowmap_pipeline.runner.summary; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "scanpy"} & set(loaded)


def test_each_stage_reads_what_an_earlier_one_adds_and_takes_only_its_own_settings():
    added = []
    for stage in STAGES.values():
        assert all(any(map(key.within, added)) for key in stage.reads), stage.name
        assert set(stage.settings) <= dict(fields()).keys()
        added += stage.adds
    for stage in ANALYSIS[1:] + GEOMETRY:
        offered = {path.split(".")[-1] for path in stage.settings} | {"rows", "threads", "block"}
        assert set(inspect.signature(function_of(stage)).parameters) <= offered | {"data", "step"}


def test_a_key_that_is_misspelt_or_not_declared_is_refused(toy):
    stage = STAGES["fit_spline"]
    with pytest.raises(LookupError, match=r"fit_spline reads obsm/X_umpa.*mean obsm/X_umap\?"):
        Steps(toy, stage=stage)["obsm/X_umpa"]
    with pytest.raises(LookupError, match="fit_spline reads layers/Mu"):
        Steps(toy, stage=stage).layer(Key.MU)
    with pytest.raises(LookupError, match="fit_spline adds obs/flowmap_speed"):
        Step(stage)[Key.SPEED] = 1


def test_each_rule_is_given_the_steps_that_its_stage_reads(tmp_path):
    settings = every_option(tmp_path)
    jobs = json.loads(flowmap(tmp_path, "plan", "--target", "geometry", *settings))["jobs"]
    rules = {job["rule"] for job in jobs} - {"import_sample"}
    for job in jobs:
        given = {name.split("/")[0] for name in job["needs"]}
        for key in STAGES[job["rule"]].reads:
            makers = {name for name in rules - {job["rule"]} if key in STAGES[name].adds}
            assert job["rule"] in ("preprocess", "assemble") or not makers or makers & given, (
                job["id"],
                key,
            )


def test_a_stage_whose_threads_vary_with_the_cohort_keeps_them_out_of_its_result():
    rules = "".join(path.read_text() for path in SNAKEFILE.parent.glob("rules/*.smk"))
    threads = dict(re.findall(r"(?s)rule (\w+):.*?threads: (\w+)", rules))
    shared = {stage.name for stage in ANALYSIS if threads.get(stage.name) == "Shared"}
    assert shared == {stage.name for stage in STAGES.values() if stage.shares_cores}


def test_every_stored_key_is_named_once(toy):
    named = {*Key, *Table, *(key for space in SPACES.values() for key in space.keys)}
    named |= {f"obs/flowmap_{name}" for name in QUALITY}
    stored = [
        f"{slot}/{name}"
        for slot in ("layers", "obsm", "obsp", "varm")
        for name in getattr(toy, slot)
    ]
    stored += [
        f"{s}/{name}" for s in ("obs", "var") for name in getattr(toy, s) if "flowmap" in name
    ]
    stored += [f"{key}/{name}" for key in (Key.RESULTS, Key.TABLES) for name in key.of(toy)]
    assert set(stored) <= named
    assert len(Key) == len(Key.__members__)  # a repeated path would be an alias
