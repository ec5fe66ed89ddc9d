"""Arrow data, which tensorfill reads and never writes."""

from tensorfill._backends.arrow.exporters import exports_arrow
from tensorfill._dispatch.registry import Declaration, declare

declare(
    Declaration(
        "arrow", f"{__name__}.backend:BACKEND", lambda x: exports_arrow(type(x)), generic_rank=2
    )
)
