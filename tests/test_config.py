import numpy as np
import pytest
import yaml
from running import ROOT, snakemake

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.settings.reading import load_settings, parse_setting, read_config
from flowmap_pipeline.settings.writing import HEADER, defaults

DEFAULTS = yaml.safe_load((ROOT / "config/config.yaml").read_text())


def test_a_partial_section_keeps_the_other_defaults():
    config = load_settings({"velocity": {"mode": "dynamical"}, "genes": None}).model_dump()
    assert config == DEFAULTS | {"velocity": DEFAULTS["velocity"] | {"mode": "dynamical"}}


@pytest.mark.parametrize(
    ("section", "key", "given", "meant"),
    [
        ("transitions", "tau", "1e-2", 0.01),
        ("graph", "n_pcs", "20", 20),
        ("graph", "n_pcs", 20.0, 20),
        ("cells", "detect_doublets", "False", False),
        ("cells", "min_counts", "null", None),
        ("cells", "keep_labels", [3, "Beta"], ["3", "Beta"]),
        ("genes", "keep", "Ins2", ["Ins2"]),
        ("velocity", "mode", "Dynamical", "dynamical"),
        ("embedding", "dimensions", "3", 3),
        ("input", "labels", "null", None),
        ("input", "sample", "False", False),
        ("genes", "keep", np.array(["Ins2"]), ["Ins2"]),
    ],
)
def test_values_as_people_and_the_command_line_write_them(section, key, given, meant):
    value = load_settings({section: {key: given}}).model_dump()[section][key]
    assert (value, type(value)) == (meant, type(meant))


@pytest.mark.parametrize(
    "tau", [0, -1, "-0.1", "nan", float("nan"), float("inf"), "0,1", True, None]
)
def test_tau_must_be_a_positive_number(tau):
    with pytest.raises(InputError, match=r"transitions.tau: .* Give a positive number"):
        load_settings({"transitions": {"tau": tau}})


def test_all_faults_are_reported_at_once_with_the_likely_key():
    with pytest.raises(InputError) as caught:
        load_settings(
            {"tau": 1, "Seed": 1, "velocity": {"mode": "fast"}, "graph": {"n_neighbours": 9}}
        )
    for part in [
        "mean transitions.tau?",
        "mean seed?",
        "mean graph.n_neighbors?",
        "velocity.mode: 'fast' cannot be used: it should be 'deterministic', 'stochastic' or",
    ]:
        assert part in str(caught.value)


def test_every_key_is_documented():
    manual = (ROOT / "docs/configuration.md").read_text()
    for section, value in DEFAULTS.items():
        for key in (
            [f"{section}.{name}" for name in value] if isinstance(value, dict) else [section]
        ):
            assert f"`{key}`" in manual


def test_the_written_defaults_are_those_of_the_classes():
    assert (ROOT / "config/config.yaml").read_text() == HEADER + defaults(), "run: make settings"
    assert set(Settings.model_json_schema()["properties"]) == set(DEFAULTS)
    assert load_settings(DEFAULTS) == Settings()


@pytest.mark.parametrize("text", ["cells: {min_genes: 1}\ncells: {}", "cells:\n a: 1\n a: 2"])
def test_a_repeated_key_is_refused(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=r"is on line \d and again on line"):
        read_config(tmp_path / "c.yaml")


def test_a_merged_block_may_be_overridden_and_null_is_null(tmp_path):
    (tmp_path / "c.yaml").write_text("graph: {<<: {n_pcs: 5, n_neighbors: 6}, n_pcs: 7}")
    assert read_config(tmp_path / "c.yaml") == {"graph": {"n_pcs": "7", "n_neighbors": "6"}}
    assert parse_setting("input={labels: null, sample: ~}") == {
        "input": {"labels": None, "sample": None}
    }


def test_snakemake_itself_keeps_text_as_typed(tmp_path):
    (tmp_path / "c.yaml").write_text("cells: {keep_labels: [010, 1.10, no]}")
    printed = snakemake(tmp_path, "-np", "--configfile", "c.yaml", "--config", "outdir=2027_01_02")
    assert '["010", "1.10", "no"]' in printed and "2027_01_02/cohorts" in printed
