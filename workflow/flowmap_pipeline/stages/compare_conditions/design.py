"""Who is compared with whom: the replicates, the contrasts, and the linear model of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from flowmap_core.maths.groups import conditions
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Comparison
from flowmap_pipeline.words import listed

TOO_FEW = "too few replicates for a test"
CONFOUNDED = "the covariates cannot be told from the condition"
USED_UP = "too few replicates for the covariates"
NEVER_NUMBERS = ("batch", "donor", "sample")


@dataclass(frozen=True)
class Model:
    """A weighted least-squares fit to the replicates that are `used`, shared by any responses.

    Attributes
    ----------
    contrast
        Each replicate's coefficient in the second condition's mean less the first's.
    note
        Why there is no test, if there is none.
    """

    used: np.ndarray
    second: np.ndarray
    paired: bool
    weights: np.ndarray
    contrast: np.ndarray
    basis: np.ndarray
    note: str

    @property
    def freedom(self) -> int:
        return len(self.used) - self.basis.shape[1]

    def fit(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The difference in each column of `values`, and its variance among the replicates."""
        scaled = values[self.used] * np.sqrt(self.weights)[:, None]
        scatter = ((scaled - self.basis @ (self.basis.T @ scaled)) ** 2).sum(0)
        variance = scatter / max(self.freedom, 1) * self.spread(1 / self.weights)
        return self.contrast @ values[self.used], variance

    def spread(self, variances: np.ndarray) -> np.ndarray:
        """The variance of the difference, if the used replicates have these `variances`."""
        return self.contrast**2 @ variances

    def means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each condition's mean, with the covariates at their means over both."""
        difference = self.contrast @ values[self.used]
        share = self.weights / self.weights.sum()
        first = share @ values[self.used] - (share @ self.second) * difference
        return first, first + difference


class Design:
    """The cohort's replicates. Samples of one donor in one condition are one replicate.

    Raises `InputError` if the settings ask for a comparison that the samples cannot give.
    """

    def __init__(self, obs: pd.DataFrame, settings: Comparison) -> None:
        names = obs["donor" if "donor" in obs else "sample"].array
        keys = pd.DataFrame({"condition": conditions(obs), "replicate": names})
        groups = keys.groupby(list(keys), observed=True)
        self.of_cell = groups.ngroup().to_numpy()
        self.table = groups.size().reset_index(name="cells")
        self.table = self.table.astype({"condition": str, "replicate": str})
        self.pairs = contrasts(list(self.table["condition"].unique()), settings.reference)
        wanted = settings.covariates if self.pairs else []
        self.covariates = {name: covariate(obs, name, self.of_cell) for name in wanted}
        for pair in self.pairs:
            self.require_estimable(pair)

    def members(self, pair: Sequence[str]) -> np.ndarray:
        return np.flatnonzero(self.table["condition"].isin(pair))

    def require_estimable(self, pair: tuple[str, str]) -> None:
        members, names = self.members(pair), list(self.covariates)
        even, title = np.ones(len(members)), f"{pair[1]} cannot be compared with {pair[0]}"
        note = self.model(pair, members, even).note
        if note == CONFOUNDED:
            alone = [n for n in names if self.model(pair, members, even, [n]).note == CONFOUNDED]
            raise InputError(
                f"{title}: the samples' {listed(alone or names)} alone would tell their condition, "
                "so the two effects cannot be separated. Take that out of comparison.covariates, "
                "or add samples that share it between the conditions."
            )
        if note == USED_UP:
            raise InputError(
                f"{title}: {listed(names)} and the condition use up all {len(members)} replicates, "
                "and leave none to measure the noise. Name fewer comparison.covariates."
            )

    def model(
        self,
        pair: Sequence[str],
        members: np.ndarray,
        weights: np.ndarray,
        covariates: Sequence[str] | None = None,
    ) -> Model:
        """The model for those replicates, of which some are in each condition of the `pair`."""
        rows = self.table.iloc[members]
        second = (rows["condition"] == pair[1]).to_numpy()
        shared = rows["replicate"].duplicated(keep=False).to_numpy()
        paired = bool(shared.sum() / 2 >= max(2, min(second.sum(), (~second).sum()) / 2))
        used = np.flatnonzero(shared | (not paired))
        second, weights = second[used], weights[used]
        root = np.sqrt(weights)[:, None]
        donors = pd.get_dummies(rows["replicate"].iloc[used]) if paired else np.ones((len(used), 1))
        plain = [np.asarray(donors, float)]
        names = self.covariates if covariates is None else covariates
        terms = [self.covariates[name][members[used]] for name in names]

        def beside(others: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            """A basis of the other terms, and the part of the condition that they leave."""
            axes, sizes, _ = np.linalg.svd(root * np.hstack(others), full_matrices=False)
            axes, own = axes[:, sizes > 1e-8 * sizes[0]], root[:, 0] * second
            return axes, own - axes @ (axes.T @ own)

        basis, own = beside(plain + terms)
        faults = {
            TOO_FEW: min(second.sum(), (~second).sum()) < 2,
            CONFOUNDED: own @ own < 1e-10 * weights.sum(),
            USED_UP: len(used) - basis.shape[1] < 2,
        }
        if note := next((fault for fault, holds in faults.items() if holds), ""):
            basis, own = beside(plain)  # still gives the plain difference
        basis = np.column_stack([basis, own / np.linalg.norm(own)])
        return Model(used, second, paired, weights, root[:, 0] * own / (own @ own), basis, note)


def contrasts(names: list[str], reference: str | None) -> list[tuple[str, str]]:
    if reference is None or len(names) < 2:
        return list(combinations(names, 2))
    if reference not in names:
        raise InputError(
            f"comparison.reference is {reference}, but the conditions are {listed(names, 20)}. "
            "Name one of them, or set it to null to compare every pair."
        )
    return [(reference, name) for name in names if name != reference]


def covariate(obs: pd.DataFrame, name: str, replicate: np.ndarray) -> np.ndarray:
    """A covariate's columns in the model: each replicate's mean over its cells."""
    if name not in obs:
        plain = obs.select_dtypes("category").drop(columns=["sample", "condition"])
        fixed = plain.columns[plain.groupby(obs["sample"], observed=True).nunique().max() == 1]
        raise InputError(
            f"comparison.covariates names {name}, but the samples have no such column (they have "
            f"{listed(fixed, 20) or 'none'}). Add it to the sample sheet, or correct the name."
        )
    text = obs[name].astype(str).str.strip().where(obs[name].notna(), "")
    by_sample = text.groupby(obs["sample"], observed=True)
    numbers = pd.to_numeric(text, errors="coerce")
    # A numeric column with NA in it must not turn into one category for each number.
    lacking = (text == "") | (text.str.lower().isin(["na", "nan", "n/a"]) & numbers.notna().any())
    faults = {
        "is missing for": lacking.groupby(obs["sample"], observed=True).any(),
        "differs among the cells of": by_sample.nunique() > 1,
    }
    for fault, samples in faults.items():
        if samples.any():
            raise InputError(
                f"The covariate {name} {fault} {listed(samples.index[samples])}. Give each sample "
                "one value, or take it out of comparison.covariates."
            )
    if np.isfinite(numbers).all() and name not in NEVER_NUMBERS:
        means = numbers.groupby(replicate).mean().to_numpy()[:, None]
        return (means - means.mean()) / (means.std() or 1)
    return pd.crosstab(replicate, text.to_numpy(), normalize="index").to_numpy()
