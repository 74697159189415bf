"""What a stage declares. Snakemake imports this, so it loads no scientific package."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from flowmap_core.result import Place, Table


@dataclass(frozen=True)
class Stage:
    """One unit of the analysis, named after its rule.

    Attributes
    ----------
    settings
        Sections, or single settings such as "velocity.refit". A change to any reruns the stage.
        Its function takes those that it needs as keyword arguments, by the last part of the name.
    reads, adds
        Keys and tables. A key stands for all that lies under it. Every stage may also use the
        tables of cells and of genes as a whole, for their names and labels.
    draws
        Whether it uses the plots or the report, so that an edit to those reruns it.
    shares_cores
        Whether its threads vary with the cohort. Its linear algebra then gets one of them, so
        that their number does not show in a result.
    """

    name: str
    settings: Sequence[str] = ()
    reads: Sequence[Place] = ()
    adds: Sequence[Place] = ()
    draws: bool = False
    shares_cores: bool = False

    @property
    def tables(self) -> list[str]:
        return [key.entry for key in self.adds if isinstance(key, Table)]

    def follows(self, other: "Stage") -> bool:
        return any(key in other.adds for key in self.reads)

    def require_read(self, key: str) -> None:
        self.require(Place(key), self.reads, "reads")

    def require_added(self, key: str) -> None:
        self.require(Place(key), self.adds, "adds")

    def require(self, key: Place, declared: Sequence[Place], verb: str) -> None:
        if not any(map(key.within, declared)):
            near = "".join(f" Did you mean {n}?" for n in get_close_matches(key, declared, 1))
            raise LookupError(
                f"{self.name} {verb} {key}, but stages/__init__.py does not declare that.{near}"
            )
