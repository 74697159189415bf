"""Reading a cohort's samples for ``flowmap check``, and looking for the settings' names."""

import logging
from difflib import get_close_matches
from itertools import chain

import pandas as pd

from flowmap_core.result import UNLABELLED, Key
from flowmap_pipeline.inputs.gene_lists import match_genes
from flowmap_pipeline.inputs.sheet import Sample
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.stages.import_sample import import_sample
from flowmap_pipeline.stages.preprocess.cells import judge_samples, labels
from flowmap_pipeline.stages.preprocess.samples import read_samples
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.words import listed

logger = logging.getLogger(__name__)


class Survey:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.count = settings, 0
        self.labels: set[str] = set()
        self.cells: set[str] = set()
        self.genes: list[pd.DataFrame] = []

    def read(self, sample: Sample) -> str:
        """Import and filter a sample as a run would, and describe it."""
        adata = import_sample(
            sample.name,
            sample.path,
            metadata=sample.metadata,
            suspension=sample.suspension,
            settings=self.settings.input,
            fixed=list(sample.design),
            rows=sample.rows,
        )
        parts = read_samples(Steps(adata), [{"sample": sample.name, **sample.design}])
        filters = self.settings.cells.model_copy(update={"detect_doublets": False})  # it is slow
        judge_samples(parts, filters, self.settings.seed, 1)
        for part in parts:
            self.labels |= set(labels(part))
            self.cells |= {*part.obs.index, *(f"{part.name}:" + part.obs.index)}
        self.genes.append(adata.var)
        self.count += 1
        record = Key.IMPORT.of(adata)
        facts = [f"{adata.n_obs:,} cells x {adata.n_vars:,} genes"]
        facts += [f"labels from '{record['labels']}'" if record["labels"] else "no labels"]
        if len(parts) > 1:
            facts.append(f"{len(parts)} samples ({listed(part.name for part in parts)})")
        if sample.metadata:
            facts.append(f"metadata matched at {record['match_rate']:.0%}")
        facts += [f"your own {name}" for name in adata.obsm if name != Key.DESIGN.entry]
        return "; ".join(facts)

    def unknown_names(self, cohort: str, *, whole: bool) -> list[str]:
        """The names that would stop a run. Unless the `whole` cohort was read, it only warns."""
        settings, found = self.settings, {}
        known = sorted(self.labels - {UNLABELLED})
        for setting, names in {
            "cells.keep_labels": settings.cells.keep_labels,
            "transitions.expected": chain(*settings.transitions.expected),
            "geometry.fates": settings.geometry.fates,
            "geometry.paths": [n for n in chain(*settings.geometry.paths) if n not in self.cells],
        }.items():
            # Cells without labels get Leiden's numbers, but only after they were filtered.
            numbers = not known and setting != "cells.keep_labels"
            for name in names:
                if name not in self.labels and not (numbers and name.isdigit()):
                    near = [label for label in known if label.lower() == name.lower()]
                    near += get_close_matches(name, known, 1)
                    remedy = (
                        f"Did you mean {near[0]}?"
                        if near
                        else f"The labels are: {listed(known, 20) or 'none'}."
                    )
                    text = f"{setting}: no cell of cohort {cohort} has the label {name}. {remedy}"
                    found[text] = setting != "transitions.expected"
        for setting, genes in {
            "genes.keep": settings.genes.keep,
            "genes.exclude": settings.genes.exclude,
            "figures.genes": settings.figures.genes,
        }.items():
            absent = [set(match_genes(var, genes)[1]) for var in self.genes if genes]
            if missing := [gene for gene in genes if all(gene in each for each in absent)]:
                text = f"{setting}: cohort {cohort} has no gene called {listed(missing)}."
                found[text] = missing == genes and setting != "figures.genes"
        for text in (text for text, stops in found.items() if not (stops and whole)):
            logger.warning("%s", text)
        return [text for text, stops in found.items() if stops and whole]
