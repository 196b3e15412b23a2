"""Annotations that the models share."""

from typing import Annotated, NamedTuple

from pydantic import Field
from torch import Tensor

State = tuple[Tensor, ...]
SlotAxes = dict[str, tuple[Tensor | None, ...]]
Hidden = Annotated[int, Field(ge=1, le=1024, description="number of hidden units")]


class Layout(NamedTuple):
    """How a dataset's targets lie among the outputs. It goes to a model's `layout` argument."""

    main: int  # the number of outputs for the main target, which come first
    kinds: tuple[int, ...]  # for each output, its head's number of classes; 0 for a number
    extra_inputs: int  # the number of extra targets that are also inputs, which come last
