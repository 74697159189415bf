"""Whatever is typed: a cell never gets another cell's row, and text comes back as it was."""

import csv
import json
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from inputs.writers import random_barcodes

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import match_ids
from flowmap_pipeline.inputs.sheet import read_sheet
from flowmap_pipeline.settings.reading import as_typed, load_settings, parse_setting, read_config
from flowmap_pipeline.store.tsv import FORMULA, write_tables

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=80,
    suppress_health_check=list(HealthCheck),
)
POOL = random_barcodes(400, 0)
NAMES = ["wt", "wt_b", "KO-1", "d10"]
NAMED = ["{name}:{barcode}x", "{name}_{barcode}-1", "{name}.{barcode}", "{barcode}-1-{name}"]
NUMBERED = ["{barcode}-{number}", "{barcode}-1_{number}", "{number}_{barcode}"]


@st.composite
def sides(draw, libraries, patterns, least):
    """The ids of some cells of some libraries, shuffled, and which cell each one is."""
    pattern, rng = draw(st.sampled_from(patterns)), np.random.default_rng(draw(st.integers(0, 99)))
    numbers = np.add(draw(st.permutations(range(len(libraries)))), draw(st.integers(0, 1)))
    share = draw(st.floats(least, 1))
    chosen = draw(st.sets(st.integers(0, len(libraries) - 1), min_size=1))
    cells = [(k, b) for k in sorted(chosen) for b in libraries[k][: int(share * len(libraries[k]))]]
    cells = [cells[position] for position in rng.permutation(len(cells))]
    return [pattern.format(name=NAMES[k], barcode=b, number=numbers[k]) for k, b in cells], cells


def joined(data, libraries, patterns):
    names, cells = data.draw(sides(libraries, patterns, 1))
    ids, rows = data.draw(sides(libraries, patterns, 0.2))
    expected = pd.MultiIndex.from_tuples(rows).get_indexer(cells)
    return names, ids, expected


@settings(seeded, max_examples=200)
@given(st.data(), st.integers(1, 4), st.integers(0, 99))
def test_droplets_find_their_own_rows_under_any_spelling(data, count, seed):
    rng = np.random.default_rng(seed)
    # A barcode in eight recurs in each other library, which is ten times the real rate.
    libraries = [rng.choice(POOL, 50, replace=False).tolist() for _ in range(count)]
    names, ids, expected = joined(data, libraries, NAMED + NUMBERED)
    if (expected >= 0).any():
        assert list(match_ids(names, ids, "merged")) == list(expected)
    else:
        with pytest.raises(InputError):
            match_ids(names, ids, "merged")


@seeded
@given(st.data(), st.integers(2, 4))
def test_wells_that_every_plate_has_are_joined_by_name_or_refused(data, count):
    libraries = [[f"{row}{column}" for row in "ABC" for column in range(1, 13)]] * count
    patterns = ["{name}:{barcode}.bam", "{name}_{barcode}", "{barcode}-{name}", "{name}:{barcode}"]
    names, ids, expected = joined(data, libraries, patterns)
    with suppress(InputError):
        found = match_ids(names, ids, "merged")
        assert ((found == expected) | (found == -1)).all()


def test_libraries_that_share_most_barcodes_are_not_paired_by_their_numbers():
    one, two = POOL[:100], POOL[30:130]
    cells = [f"{b}-1" for b in one] + [f"{b}-2" for b in two]
    ids = [f"{b}-2" for b in one] + [f"{b}-1" for b in two]
    assert list(match_ids(cells, ids, "m")) == list(range(200))


def test_a_library_that_the_table_has_split_into_samples_is_matched_whole():
    ids = [f"{('ctrl', 'drug')[i % 3 > 0]}_{b}" for i, b in enumerate(POOL[:60])]
    assert list(match_ids(POOL[:60], ids, "library")) == list(range(60))


TRICKY = ["010", "1.10", "1e3", "2027_01_02", "2027-01-02", "12:30", "0x1F", "No", "on", "+LPS"]
TEXT = st.sampled_from(
    [*TRICKY, "NA", "=1", "a,b", 'a"b', "a;b|c", "a\rb", "a\nb", "a\tb"]
) | st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8).map(
    lambda text: unicodedata.normalize("NFC", text)
)


@seeded
@given(
    st.lists(TEXT, min_size=3, max_size=3), st.sampled_from("\t,;"), st.sampled_from(["\n", "\r\n"])
)
def test_a_sheets_text_comes_back_as_typed(tmp_path, values, delimiter, ending):
    with (tmp_path / "sheet").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_ALL)
        writer.writerows(
            [["sample", "path", "condition", "time", "note"], ["s", "a.loom", *values]]
        )
    (sample,) = read_sheet(tmp_path / "sheet", must_exist=False)
    assert [sample.condition, sample.time, sample.extra["note"]] == values


@seeded
@given(st.lists(TEXT, min_size=1, max_size=4))
def test_a_written_tables_text_stays_in_its_cell(tmp_path, values):
    write_tables({"t": pd.DataFrame({"a": values, "b": 1})}, [tmp_path / "t.tsv"])
    read = pd.read_table(tmp_path / "t.tsv", dtype=str, keep_default_na=False)
    assert list(read["a"]) == ["'" * bool(FORMULA.match(value)) + value for value in values]


@seeded
@given(
    st.lists(
        st.sampled_from(TRICKY)
        | st.from_regex(r"[-+]?\w[\w.]{0,5}", fullmatch=True)
        .filter(str.isascii)
        .filter(lambda text: text.lower() != "null"),
        min_size=1,
        max_size=3,
    )
)
def test_a_settings_text_comes_back_as_typed_by_every_route(tmp_path, labels):
    flow, path = f"{{keep_labels: [{', '.join(labels)}]}}", tmp_path / "config.yaml"
    path.write_text(f"outdir: {labels[0]}\ncells: {flow}\nseed: 3\ninput: {{labels: ~}}")
    routes = [
        read_config(path),
        parse_setting(f"cells={flow}") | parse_setting(f"outdir={labels[0]}"),
    ]
    with suppress(ValueError):  # Snakemake itself stops at a number such as 0x_
        routes.append(as_typed(yaml.safe_load(path.read_text()), [path], []))
    for route in routes:
        found = load_settings(json.loads(json.dumps(route)))
        assert (found.outdir, found.cells.keep_labels, found.input.labels) == (
            labels[0],
            labels,
            None,
        )
