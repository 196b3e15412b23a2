"""Annotations that the models share."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

State = tuple[Tensor, ...]
SlotAxes = dict[str, tuple[Tensor | None, ...]]
Hidden = Annotated[int, Field(ge=1, le=1024, description="hidden units")]
