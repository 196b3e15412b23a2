"""Annotations that the models share."""

from typing import Annotated, NamedTuple

from pydantic import Field
from torch import Tensor

State = tuple[Tensor, ...]
SlotAxes = dict[str, tuple[Tensor | None, ...]]
Hidden = Annotated[int, Field(ge=1, le=1024, description="hidden units")]


class Layout(NamedTuple):
    """A task of rows gives this to a model that has an argument called `layout`."""

    main: int  # the first so many outputs are the main target's
    kinds: tuple[int, ...]  # for each output, its head's number of classes; 0 for a number
    extra_inputs: int  # the last so many inputs are extra targets that are outputs too
