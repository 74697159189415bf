"""Every setting, with its type, default and limits. docs/configuration.md explains each.

``make settings`` writes config/config.yaml from these, and ``Settings.model_json_schema()`` is
their schema.
"""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from flowmap_pipeline.estimators import IMPORTED, MODES

NAME = "Give a name from your AnnData files or metadata tables, or null."
NAMES = "Give each name as text, in quotes if YAML would read it as something else."
FLOOR = "Give a number that is 0 or more, or null to set it from each sample."


def setting(default: Any, about: str | None = None, remedy: str = "", **limits: Any) -> Any:
    """`about` is the comment in a written configuration, and `remedy` ends an error's message."""
    extra: Any = {"remedy": remedy} if remedy else None
    return Field(default, description=about, json_schema_extra=extra, **limits)


def as_list(value: Any) -> Any:
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return list(value)
    return [] if value is None else [value]


def distinct(pair: list[str]) -> list[str]:
    if pair[0] == pair[1]:
        raise ValueError("it names one place twice")
    return pair


Names = Annotated[list[str], BeforeValidator(as_list)]
Pair = Annotated[Names, Field(min_length=2, max_length=2)]
Pairs = Annotated[list[Pair], BeforeValidator(as_list)]
Routes = Annotated[list[Annotated[Pair, AfterValidator(distinct)]], BeforeValidator(as_list)]
Column = str | Literal[False] | None  # a name, none at all, or the usual names


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,  # cluster 3, or a folder called 2024
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Snakemake's ``--config`` leaves nested values as text, in any case of letters."""
        kind = cls.model_fields[str(info.field_name)].annotation
        word = value.strip().lower() if isinstance(value, str) else None
        if value is None or word == "null":
            is_section = isinstance(kind, type) and issubclass(kind, Section)
            return {} if is_section else None
        if word == "false" and Literal[False] in get_args(kind):
            return False
        if isinstance(value, bool) and {kind, *get_args(kind)} & {int, float}:
            raise ValueError("it is no number")
        if isinstance(value, PathLike):
            return fspath(value)
        return word if word and get_origin(kind) is Literal else value


class Input(Section):
    """What to take from your own AnnData files or metadata tables."""

    labels: str | None = setting(
        None, "column of cell labels; null looks for the usual names", NAME
    )
    embedding: str | None = setting(
        None, "a 2-D or 3-D embedding to use in place of a new UMAP", NAME
    )
    representation: str | None = setting(
        None, "integrated coordinates (Harmony, scVI) to find neighbours in", NAME
    )
    velocity: str | None = setting(None, "a layer of velocities to use in place of scVelo's", NAME)
    doublets: str | None = setting(
        None, "column that marks doublets; null looks for the usual names", NAME
    )
    ambiguous: Literal["auto", "spliced", "unspliced", "drop"] = setting(
        "auto", "where ambiguous reads go: auto, spliced, unspliced or drop"
    )
    sample: Column = setting(None, "column that splits a merged file; false pools its cells", NAME)
    condition: Column = setting(None, "column of conditions; false ignores the cells' own", NAME)
    donor: Column = setting(None, "column of donors; false ignores the cells' own", NAME)
    time: Column = setting(None, "column of times of sampling; false ignores the cells' own", NAME)
    batch: str | None = setting(None, "column of batches to correct for; never looked for", NAME)
    only_listed: bool = setting(False, "analyse only the cells that the metadata tables list")
    spliced: str | None = setting(None, "the layer of spliced counts, or X", NAME)
    unspliced: str | None = setting(None, "the layer of unspliced counts", NAME)
    suspension: Literal["cell", "nucleus"] | None = setting(
        None, "cell or nucleus, for samples whose row does not say"
    )
    annotation: str | None = setting(
        None,
        "the GTF file, for samples that are Cell Ranger's output",
        "Give the path of a GTF file, or null.",
        min_length=1,
    )


class Cells(Section):
    """A null threshold is set from each sample's own cells."""

    min_counts: float | None = setting(None, remedy=FLOOR, ge=0)
    min_genes: float | None = setting(None, remedy=FLOOR, ge=0)
    max_mito_share: float | None = setting(
        None,
        remedy="Give a share from 0 to 1 (0.2 is 20%), or null to set it from each sample.",
        ge=0,
        le=1,
    )
    detect_doublets: bool = False
    keep_labels: Names = setting([], "analyse only the cells with these labels", NAMES)


class Genes(Section):
    min_shared_counts: int = setting(20, ge=1)
    n_variable: int | None = setting(
        None,
        "null is 2000, or fewer above 500,000 cells",
        "Give a whole number from 10 to 10000, or null.",
        ge=10,
        le=10_000,
    )
    keep: Names = setting([], "symbols or ids that skip the gene filters", NAMES)
    exclude: Names = setting([], remedy=NAMES)
    exclude_cell_cycle: bool = setting(False, "leave out the S and G2/M marker genes")


class Graph(Section):
    n_pcs: int = setting(30, ge=3, le=200)
    n_neighbors: int = setting(30, ge=5, le=200)
    leiden_resolution: float = setting(0.5, gt=0)


class Embedding(Section):
    dimensions: int = setting(2, ge=1, le=3)
    min_dist: float = setting(0.5, ge=0, le=1)


class Velocity(Section):
    mode: Literal[*MODES] = setting("stochastic", ", ".join(MODES))  # type: ignore[valid-type]
    min_r2: float = setting(0.01, lt=1)
    refit: bool = setting(
        True, "draw the flow refitted to the lag in the counts; false draws scVelo's own"
    )
    jobs: int = setting(8, "gene blocks that the dynamical model is spread over", ge=1, le=500)


class Surface(Section):
    control_points: int = setting(150, ge=5, le=1000)


class Transitions(Section):
    tau: float = setting(0.1, remedy="Give a positive number, such as 0.1.", gt=0)
    expected: Pairs = setting(
        [],
        "[source, target] label pairs to score; they never affect the fit",
        "Give each transition as a pair of labels, [source, target].",
    )


class Comparison(Section):
    reference: str | None = setting(
        None,
        "the condition that the others are compared with; null compares every pair",
        "Give the name of one condition, or null.",
    )
    covariates: Names = setting([], "columns of the sheet to adjust for, such as sex", NAMES)


class Figures(Section):
    dpi: int = setting(150, ge=50, le=600)
    genes: Names = setting(
        [], "phase portraits to draw besides those of the top genes", NAMES, max_length=24
    )
    fade_unsupported: bool = True


class Geometry(Section):
    """The optional analyses that the target geometry runs. docs/geometry.md explains each key."""

    smoothing: float = setting(
        0.0001, "of the continuous field", "Give a positive number, such as 0.0001.", gt=0
    )
    resamples: int = setting(20, "refits that test each fixed point", ge=1, le=1000)
    paths: Routes = setting(
        [],
        "[source, target] pairs of labels or cell names; empty leads to the fates",
        "Give each path as two different labels or cell names, [source, target].",
    )
    fates: Names = setting(
        [], "labels of the terminal clusters; empty takes those in which the flow ends", NAMES
    )
    new_cells: str | None = setting(
        None,
        "an .h5ad file of cells to place on each cohort's spline",
        "Give the path of an .h5ad file, or null.",
        min_length=1,
    )
    velocity_embedding: bool = setting(
        False, "the embedding is then no evidence for the velocities"
    )
    velocity_weight: float = setting(1.0, ge=0)
    refine: bool = setting(False, "nor is a refined one")
    refine_weight: float = setting(1.0, ge=0)


class Robustness(Section):
    """The repeats that the target robustness makes. docs/robustness.md explains them."""

    models: Annotated[list[Literal[*MODES]], BeforeValidator(as_list)] = setting(  # type: ignore[valid-type]
        list(MODES),
        "scVelo's models to try; dynamical takes most of the time",
        f"Give a list of any of {', '.join(MODES)}.",
    )
    seeds: int = setting(3, "repeats with another seed and 80% of the cells", ge=0, le=20)


class Settings(Section):
    """The settings of FlowMap Pipeline."""

    samples: str | None = setting(
        None,
        "the sample sheet, or one file or folder of counts; null runs the simulated toy cohort",
        "Give the path of the sample sheet, or null for the toy cohort.",
        min_length=1,
    )
    outdir: str = setting("results", remedy="Give the folder for the results.", min_length=1)
    seed: int = setting(0, remedy="Give a whole number from 0 to 1000000000.", ge=0, le=10**9)
    input: Input = Field(default_factory=Input)
    cells: Cells = Field(default_factory=Cells)
    genes: Genes = Field(default_factory=Genes)
    graph: Graph = Field(default_factory=Graph)
    embedding: Embedding = Field(default_factory=Embedding)
    velocity: Velocity = Field(default_factory=Velocity)
    spline: Surface = Field(default_factory=Surface)
    transitions: Transitions = Field(default_factory=Transitions)
    comparison: Comparison = Field(default_factory=Comparison)
    figures: Figures = Field(default_factory=Figures)
    geometry: Geometry = Field(default_factory=Geometry)
    robustness: Robustness = Field(default_factory=Robustness)

    @property
    def estimator(self) -> str:
        return IMPORTED if self.input.velocity else self.velocity.mode

    @property
    def embeds_with_velocity(self) -> bool:
        return self.geometry.velocity_embedding or self.geometry.refine

    def select(self, *paths: str) -> dict[str, Any]:
        """The part that a stage uses, as plain values, so that no other change reruns it.

        >>> Settings().select("seed", "transitions.tau")
        {'seed': 0, 'transitions': {'tau': 0.1}}
        """
        chosen: dict[str, Any] = {}
        for section, _, key in (path.partition(".") for path in paths):
            chosen[section] = chosen.get(section, set()) | {key} if key else True
        return self.model_dump(include=chosen)
