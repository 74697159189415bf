"""The methods paragraph, from the parameters and versions that the run stored."""

from dataclasses import dataclass
from typing import Any

from anndata import AnnData
from jinja2 import Environment

from flowmap_core.maths import patches, spline
from flowmap_core.result import Key
from flowmap_pipeline.estimators import ESTIMATORS
from flowmap_pipeline.words import listed

REFERENCES = {
    "scanpy": "Wolf FA, Angerer P, Theis FJ (2018). SCANPY: large-scale single-cell gene "
    "expression data analysis. Genome Biology 19, 15. doi:10.1186/s13059-017-1382-0",
    "scrublet": "Wolock SL, Lopez R, Klein AM (2019). Scrublet: computational identification of "
    "cell doublets in single-cell transcriptomic data. Cell Systems 8, 281-291.e9. "
    "doi:10.1016/j.cels.2018.11.005",
    "harmony": "Korsunsky I, Millard N, Fan J, et al. (2019). Fast, sensitive and accurate "
    "integration of single-cell data with Harmony. Nature Methods 16, 1289-1296. "
    "doi:10.1038/s41592-019-0619-0",
    "leiden": "Traag VA, Waltman L, van Eck NJ (2019). From Louvain to Leiden: guaranteeing "
    "well-connected communities. Scientific Reports 9, 5233. doi:10.1038/s41598-019-41695-z",
    "umap": "McInnes L, Healy J, Melville J (2018). UMAP: Uniform Manifold Approximation and "
    "Projection for Dimension Reduction. arXiv:1802.03426",
    "velocity": "La Manno G, Soldatov R, Zeisel A, et al. (2018). RNA velocity of single cells. "
    "Nature 560, 494-498. doi:10.1038/s41586-018-0414-6",
    "scvelo": "Bergen V, Lange M, Peidli S, Wolf FA, Theis FJ (2020). Generalizing RNA velocity to "
    "transient cell states through dynamical modeling. Nature Biotechnology 38, 1408-1414. "
    "doi:10.1038/s41587-020-0591-3",
    "overlap": "Li F, Morgan KL, Zaslavsky AM (2018). Balancing covariates via propensity score "
    "weighting. Journal of the American Statistical Association 113, 390-400. "
    "doi:10.1080/01621459.2016.1260466",
    "moderated": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
    "differential expression in microarray experiments. Statistical Applications in Genetics and "
    "Molecular Biology 3, Article 3. doi:10.2202/1544-6115.1027",
    "cellrank": "Lange M, Bergen V, Klein M, et al. (2022). CellRank for directed single-cell fate "
    "mapping. Nature Methods 19, 159-170. doi:10.1038/s41592-021-01346-6",
    "flowmap": "Hu J. FlowMap (software). github.com/jingyuanhu01/flowmap",
}


@dataclass(frozen=True)
class Methods:
    """Plain text, the references that it cites by number, and each package's versions."""

    text: str
    references: list[str]
    versions: dict[str, str]


def methods(adata: AnnData, environment: Environment) -> Methods:
    results = Key.RESULTS.of(adata)
    cited: dict[str, int] = {}

    def cite(key: str) -> str:
        return f"[{cited.setdefault(key, len(cited) + 1)}]"

    versions = package_versions(results["versions"])
    plain = environment.overlay(autoescape=False, trim_blocks=False, lstrip_blocks=False)
    text = plain.get_template("methods.txt").render(
        adata=adata,
        estimator=plain.from_string(ESTIMATORS[Key.ESTIMATOR.of(adata)].methods),
        results=results,
        settings=results["parameters"],
        tables=results["tables"],
        versions=versions,
        folds=spline.FOLDS,
        cuts=patches.CUTS,
        cite=cite,
        span=span,
        listed=listed,
    )
    # The numbers are part of the text, since a browser does not copy those of a numbered list.
    references = [f"[{number}] {REFERENCES[key]}" for key, number in cited.items()]
    return Methods(" ".join(text.split()), references, versions)


def package_versions(by_step: dict[str, dict[str, str]]) -> dict[str, str]:
    """Steps that ran in separate environments may have used several versions of a package."""
    found: dict[str, set[str]] = {}
    for packages in by_step.values():
        for name, version in packages.items():
            found.setdefault(name, set()).add(version)
    return {name: " and ".join(sorted(found[name])) for name in sorted(found)}


def span(values: Any, form: str) -> str:
    """
    >>> span([2.2, 1.4], ".0f"), span([0.2, 0.2], ".0%")
    ('1 to 2', '20%')
    """
    return " to ".join(dict.fromkeys(format(end(values), form) for end in (min, max)))
