import csv

import pandas as pd

from flowmap_pipeline.store.tsv import write_tables


def test_text_cannot_act_as_a_formula_or_break_a_row(tmp_path):
    texts = ["=SUM(A1)", " +cmd", "-2+3", "@x", "\t=1", "CD4+", "-1", "a\tb\nc", "NA"]
    table = pd.DataFrame({"text": texts, "label": pd.Categorical(texts), "number": -0.5})
    write_tables({"t": table}, [tmp_path / "t.tsv"])
    with (tmp_path / "t.tsv").open(newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    expected = [f"'{text}" for text in texts[:5]] + texts[5:]
    assert rows == [[text, text, "-0.5"] for text in expected]
