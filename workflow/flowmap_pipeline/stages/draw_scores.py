"""The figures of the transition scores."""

from functools import partial

from flowmap_core import plots
from flowmap_core.maths.groups import conditions
from flowmap_core.plots import style
from flowmap_core.plots.panels import panels
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.store.figures import Drawing
from flowmap_pipeline.store.reading import Steps


def draw_scores(data: Steps, figures: Figures) -> dict[str, Drawing]:
    adata = data.annotations()
    parts = (plots.best_cosines, plots.score_entropy, plots.rule_comparison)
    labels = adata.obs["clusters"].cat.categories
    side = max(3.2, 0.17 * len(labels)) + style.text_width(
        [style.literal(label) for label in labels]
    )
    flows = [
        partial(plots.cluster_flows, adata, condition=name, fade=figures.fade_unsupported)
        for name in conditions(adata.obs).categories
    ]
    return {
        "transition_diagnostics": partial(panels, [partial(p, adata) for p in parts], (3.6, 3.2)),
        "cluster_flows": partial(panels, flows, (side + 1.6, side + 0.5)),
    }
