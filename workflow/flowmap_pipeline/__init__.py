"""FlowMap Pipeline. From a notebook, call `analyse`, `annotate` and `write_report`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowmap_core import __version__ as __version__
from flowmap_pipeline.errors import InputError as InputError

if TYPE_CHECKING:
    from flowmap_pipeline.notebook.analyse import analyse as analyse
    from flowmap_pipeline.notebook.annotate import annotate as annotate
    from flowmap_pipeline.notebook.write_report import write_report as write_report

CALLS = ("analyse", "annotate", "write_report")
__all__ = ["InputError", "analyse", "annotate", "write_report"]


def __getattr__(name: str) -> Any:
    """Load each call on first use, because Snakemake imports this where NumPy may be absent."""
    if name not in CALLS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.notebook.{name}"), name)
