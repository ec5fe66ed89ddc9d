"""The base of the operator back ends. Autograd and tracers can follow all that it does.

It calls the operators of a `Tracing`. Constants reach the framework already rounded, and only ever
pass through operators that copy: `where`, `take` and `concat`.
"""

from collections.abc import Callable

import numpy as np

from tensorfill._backends.operators.gather import gather
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.items import ItemSequence
from tensorfill._dispatch.selections import index_condition, mask_condition, span_condition
from tensorfill._dispatch.tracing import DeviceSpace, Tracing
from tensorfill._geometry.borders import EdgeMode, source_indices
from tensorfill._geometry.indices import locate
from tensorfill._geometry.placement import Indices, Placement
from tensorfill._geometry.regions import Spans, interior, padded_shape
from tensorfill._types import Array, Device, Operand, Shape, Size, Tensor, Widths


class OperatorBackend(Backend):
    def __init__(self, operators: Tracing) -> None:
        self.operators = operators

    def fill(self, target: Tensor, value: Operand) -> None:
        self.copy(target, self.operators.operand(value, self.device(target)))

    def masked_fill(self, target: Tensor, value: Operand, mask: Operand) -> None:
        device = self.device(target)
        chosen = self._as_condition(mask, device)
        self.copy(
            target, self.operators.where(chosen, self.operators.operand(value, device), target)
        )

    def fill_spans(self, target: Tensor, value: Operand, spans: Spans) -> None:
        # Only Backend.fill_at makes spans without rows, and this class overrides it.
        self.masked_fill(target, value, span_condition(self, self.operators, target, spans))

    def fill_at(self, target: Tensor, value: Operand, indices: Indices, axis: int) -> None:
        self.masked_fill(
            target, value, index_condition(self, self.operators, target, indices, axis)
        )

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Device) -> Tensor:
        return self.operators.expanded_copy(self.operators.operand(value, device), shape)

    def upload(self, array: Array, device: Device) -> Tensor:
        return self.operators.constant(array, device)

    def pad(self, source: Tensor, widths: Widths, value: Operand, out: Tensor | None) -> Tensor:
        inner, device = self.shape(source), self.device(source)
        shape, inside = padded_shape(inner, widths), interior(inner, widths)
        padding = self.operators.namespace(device).broadcast_to(
            self.operators.operand(value, device), shape
        )

        def border(_: Tensor, axis: int, start: Size, width: int) -> Tensor:
            first = start + widths[axis][0] if value.ndim else 0
            return padding[(*inside[:axis], slice(first, first + width), ...)]

        return self._surround(source, widths, border, out)

    def pad_edges(
        self, source: Tensor, widths: Widths, mode: EdgeMode, out: Tensor | None
    ) -> Tensor:
        inner, space = self.shape(source), DeviceSpace(self.operators, self.device(source))

        def border(x: Tensor, axis: int, start: Size, width: int) -> Tensor:
            positions = space.arange(width) + start
            return self.operators.take(
                x, source_indices(positions, inner[axis], mode, space.xp), axis
            )

        return self._surround(source, widths, border, out)

    def pad_batch(
        self, items: ItemSequence, placement: Placement, value: Operand, out: Tensor | None
    ) -> Tensor:
        device = self.device(items.first_tensor())
        is_real, elements = gather(self, self.operators, device, items, placement)
        return self._deliver(
            self.operators.where(is_real, elements, self.operators.operand(value, device)), out
        )

    def mask(
        self, shape: Shape, placement: Placement, keep: Operand, pad: Operand, device: Device
    ) -> Tensor:
        are_constants = isinstance(keep, np.ndarray) and isinstance(pad, np.ndarray)
        space = DeviceSpace(self.operators, device)
        found = locate(placement, space, [keep] * keep.ndim)
        if are_constants and keep.dtype == np.bool and keep and not pad:
            return space.xp.reshape(found.is_real, shape)
        kept = (
            self.operators.astype(found.columns[0], pad.dtype)
            if keep.ndim
            else self.operators.operand(keep, device)
        )
        return space.xp.reshape(
            self.operators.where(found.is_real, kept, self.operators.operand(pad, device)), shape
        )

    def positions(self, placement: Placement, start: Array, device: Device) -> Tensor:
        found = locate(placement, DeviceSpace(self.operators, device))
        zero = self.operators.constant(np.zeros_like(start), device)
        return self.operators.where(found.is_real, found.offsets(0) + int(start), zero)

    def _surround(
        self,
        source: Tensor,
        widths: Widths,
        border: Callable[[Tensor, int, Size, int], Tensor],
        out: Tensor | None,
    ) -> Tensor:
        """Join borders on, last axis first. A border's start counts from the source's start."""
        inner, result = self.shape(source), source
        for axis, (before, after) in reversed(list(enumerate(widths))):
            leading = [border(result, axis, -before, before)] if before else []
            trailing = [border(result, axis, inner[axis], after)] if after else []
            if leading or trailing:
                result = self.operators.concat([*leading, result, *trailing], axis)
        return self._deliver(
            self.operators.expanded_copy(source, inner) if result is source else result, out
        )

    def _deliver(self, result: Tensor, out: Tensor | None) -> Tensor:
        if out is None:
            return result
        self.copy(out, result)
        return out

    def _as_condition(self, mask: Operand, device: Device) -> Tensor:
        return mask_condition(self, self.operators, mask, device)
