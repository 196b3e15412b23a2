"""How each kind of task reaches a model, and how the model's answers are marked."""

from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.task import SequenceTask, Task
from slotlab.training.encodings.encoding import Encoding
from slotlab.training.encodings.rows import RowEncoding
from slotlab.training.encodings.symbols import SymbolEncoding

ENCODINGS: dict[type[Task], type[Encoding]] = {SequenceTask: SymbolEncoding, RowTask: RowEncoding}


def encoding_class(task: Task) -> type[Encoding]:
    return next(encoding for kind, encoding in ENCODINGS.items() if isinstance(task, kind))
