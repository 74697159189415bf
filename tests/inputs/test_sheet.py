import pytest
from inputs import writers as w
from openpyxl import Workbook

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.sheet import Sample, read_sheet

CLEAN = "sample,path,condition,Day\n007,a.h5ad,NA,1.0\nb 2,b.loom,é,03\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("a.h5ad", "b.loom", "c.h5ad", "d.h5ad"):
        (tmp_path / name).touch()
    return tmp_path


def read(folder, text, **options):
    (folder / "sheet.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_sheet(folder / "sheet.csv", **options)


def expected(folder):
    return [
        Sample("007", folder / "a.h5ad", condition="NA", extra={"Day": "1.0"}),
        Sample("b 2", folder / "b.loom", condition="é", extra={"Day": "03"}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace(",", " ,\u00a0"),
        CLEAN.replace("sample,path,condition", "Sample,PATH, Condition"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "My samples; final,,,\nExported,2024,,\n\n" + CLEAN + "# the end\n",
        '"sample" "path" "condition" "Day"\n"1" "007" "a.h5ad" NA 1.0\n"2" "b 2" "b.loom" "é" 03',
        ",sample,path,condition,Day\n0,007,a.h5ad,NA,1.0\n1,b 2,b.loom,é,03\n",
    ],
)
def test_sheets_as_people_save_them(folder, text):
    assert read(folder, text) == expected(folder)


def test_workbook(folder):
    book = Workbook()
    book.active.append(["Notes on the experiment"])
    sheet = book.create_sheet("samples")
    for row in [["Samples"], [], *(line.split(",") for line in CLEAN.splitlines())]:
        sheet.append(row)
    sheet["A4"] = 7
    sheet["A4"].number_format = "000"
    book.save(folder / "sheet.xlsx")
    assert read_sheet(folder / "sheet.xlsx") == expected(folder)
    book.copy_worksheet(sheet)
    book.save(folder / "sheet.xlsx")
    with pytest.raises(InputError, match="several worksheets"):
        read_sheet(folder / "sheet.xlsx")


def test_paths_start_at_the_base_and_need_not_exist(folder):
    text = "sample,path,metadata,suspension,cohort\na,x.h5ad,../m.csv,Nuclei,c\n"
    (sample,) = read(folder, text, base=folder / "toy", must_exist=False)
    assert (sample.path, sample.metadata) == (folder / "toy/x.h5ad", (folder / "m.csv",))
    assert (sample.suspension, sample.cohort) == ("nucleus", "c")


def test_all_faults_are_reported_at_once(folder):
    text = (
        "sample,path,conditon,donor,metadata,suspension,Barcode\n"
        "a,a.h5ad,x,d1,,,\n"
        "\n"
        "A,gone.h5ad,x,,none.csv,tissue,\n"
        "c/{d},./a.h5ad,x,d2,,,\n"
    )
    with pytest.raises(InputError) as error:
        read(folder, text)
    for part in [
        "8 faults",
        "'conditon' looks like 'condition'",
        "column 'Barcode'",
        "row 4, column 'sample': 'A' repeats 'a' of row 2",
        "row 4 (A), column 'path'",
        "row 4 (A), column 'metadata'",
        "row 4 (A), column 'suspension'",
        "row 4, column 'donor'",
        "row 5 (c/{d}), column 'sample'",
    ]:
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("sample,path\n", "no samples"),
        ("name,file\na,a.h5ad\n", "column 'sample' is missing"),
        ("sample,path,Path\na,a.h5ad,b.loom\n", "appears twice"),
        ("sample,path,donor_id\na,a.h5ad,1\n", "looks like 'donor'"),
        ("sample,path\na,a.h5ad\nb,b.loom,x\n", "row 3: 3 values under 2"),
        ('sample,path,note\na,a.h5ad,"x\nb,b.loom,y\n', "row 2: a quotation mark"),
        ("sample,path\n,a.h5ad\n", "column 'sample': is empty"),
        ("sample,path\n..,a.h5ad\n", "cannot be a folder name"),
        ("sample,path,cohort\na,a.h5ad,{x}\n", "column 'cohort'.*cannot be a folder name"),
        ("sample,path,cohort\na,a.h5ad,x\na,b.loom,y\n", "repeats"),
        ("sample,path,condition\na,a.h5ad,ko\nb,b.loom,KO\n", "'KO' is nearly 'ko'"),
        ("sample,path,donor\na,a.h5ad,d 1\nb,b.loom,d  1.\n", "is nearly 'd 1'"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults(folder, text, message):
    with pytest.raises(InputError, match=message):
        read(folder, text)


def test_one_run_named_at_two_levels_is_used_twice(folder):
    w.kb_nac(folder / "kb/counts_unfiltered")
    text = "sample,path,cohort\na,kb,x\nb,kb/counts_unfiltered,{}\n"
    assert len(read(folder, text.format("y"))) == 2
    with pytest.raises(InputError, match="the same counts as row 2"):
        read(folder, text.format("x"))


@pytest.mark.parametrize(
    ("conditions", "batches", "refused"),
    [
        ("aabb", "1122", True),
        ("abcd", "1234", True),
        ("abcd", "1122", True),
        ("aabb", "1234", False),
        ("aabb", "1212", False),
        ("aabb", "1111", False),
        ("aaaa", "1122", False),
    ],
)
def test_batch_must_not_coincide_with_condition(folder, conditions, batches, refused):
    rows = [f"s{i},{i}.h5ad,{conditions[i]},{batches[i]}" for i in range(4)]
    text = "\n".join(["sample,path,condition,batch", *rows])
    if refused:
        with pytest.raises(InputError, match="each condition lies wholly in one batch"):
            read(folder, text, must_exist=False)
    else:
        assert [sample.batch for sample in read(folder, text, must_exist=False)] == list(batches)
