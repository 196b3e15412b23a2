"""A job as a Tune trial. Import this only once Ray has been started or joined."""

import contextlib
import functools
import os
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from ray import tune

from slotlab.studies.errors import StudyError
from slotlab.studies.tune import Request

Send = Callable[[int, bytes | str], None]


class BlockTrial(tune.Trainable):  # type: ignore[misc]
    """A new actor costs seconds, so each is reused, and keeps the code that it has compiled."""

    def setup(self, config: dict[str, int], request: Request) -> None:
        self.request = request
        self.reset_config(config)

    def reset_config(self, config: dict[str, int]) -> bool:
        self.number, self.news = config["job"], None
        return True

    @functools.cached_property
    def jobs(self) -> Any:
        return pickle.loads(self.request.jobs)

    def step(self) -> dict[str, Any]:
        with contextlib.suppress(OSError):  # where it exists, a model's relative paths start there
            os.chdir(self.request.folder)
        self.news = self.news or self.jobs[self.number].run()
        try:
            progress = next(self.news)
        except StudyError as error:
            return {"news": str(error), "done": True}
        except Exception as error:
            traceback.print_exc()
            return {"news": repr(error), "done": True}
        return {"news": pickle.dumps(progress), "done": progress.learners is not None}


class Relay(tune.Callback):  # type: ignore[misc]
    """Results travel through Ray, so no file system need be shared."""

    def __init__(self, send: Send) -> None:
        self.send = send

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()  # Tune pickles its callbacks, and a pipe cannot be pickled

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        self.send(trial.config["job"], result.pop("news"))  # or Tune would keep it for ever

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        error = trial.get_pickled_error()
        cause = getattr(error, "cause", None)
        self.send(trial.config["job"], repr(cause) if cause else "its worker process died")


def fit(request: Request, scratch: str, send: Send) -> None:
    tune.Tuner(
        tune.with_parameters(BlockTrial, request=request),
        param_space={"job": tune.grid_search(list(range(request.trials)))},
        tune_config=tune.TuneConfig(
            reuse_actors=True, max_concurrent_trials=None if request.address else request.workers
        ),
        run_config=tune.RunConfig(
            name="study",
            storage_path=scratch,
            callbacks=[Relay(send)],
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
