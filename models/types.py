"""Annotations that the models share."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

State = tuple[Tensor, ...]
Hidden = Annotated[int, Field(ge=1, le=1024, description="hidden units")]
