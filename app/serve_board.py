"""Serves TensorBoard on loopback."""

import contextlib
import io
import logging
import signal
import threading
from pathlib import Path

from slotlab.studies.errors import StudyError


def serve_board(folder: Path, port: int | None) -> None:
    """Serve the folder's TensorBoard runs until Ctrl-C."""
    from tensorboard import program

    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # its notices about TensorFlow
            board = program.TensorBoard()
            board.configure(logdir=str(folder), host="127.0.0.1", port=port)
            url = board.launch()
    except program.TensorBoardServerException as error:
        raise StudyError(error.msg) from None
    with contextlib.suppress(KeyboardInterrupt):
        print(f"TensorBoard is at {url} (Ctrl-C stops it)", flush=True)
        threading.Event().wait()
