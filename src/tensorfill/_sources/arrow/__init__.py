"""Arrow data, which tensorfill reads and never writes."""

from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._sources.arrow.exporters import exports_arrow

declare(
    Declaration(
        "arrow", f"{__name__}.source:BACKEND", lambda x: exports_arrow(type(x)), generic_rank=2
    )
)
