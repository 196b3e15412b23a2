"""One arm of a study: a task, a model and a way to train, with every setting spelt out."""

import contextlib
import functools
import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from slotlab.engine.backend import Backend
from slotlab.models import MODELS
from slotlab.reports.store.study_keys import SECTIONS
from slotlab.studies.code.plugins import plugin, plugins_in, register_plugins
from slotlab.studies.code.user_code import UserCode, is_reference, user_errors
from slotlab.studies.config.features import features_of, refuse_features
from slotlab.studies.config.settings import Table, refusal, resolved, settings_of
from slotlab.studies.config.stream_defaults import fitted_to_stream
from slotlab.studies.config.tables.curriculum import build_curriculum, resolve_curriculum
from slotlab.studies.config.tables.growth import build_growth, growth_code, resolve_growth
from slotlab.studies.config.tables.model import (
    configured_model,
    layout,
    model_class,
    model_settings,
    trainer_of,
    training_keys,
)
from slotlab.studies.config.tables.optimizer import optimizer_of, training_settings
from slotlab.studies.config.tables.relearning import resolve_relearning
from slotlab.studies.config.tables.remedy import build_remedy, resolve_remedy
from slotlab.studies.config.tables.schedule import resolve_schedule
from slotlab.studies.config.tables.suites import build_suites, resolve_suites
from slotlab.studies.config.tables.task import build_task, has_rows, resolve_task, split_kind
from slotlab.studies.config.tables.withhold import build_watcher, resolve_withhold
from slotlab.studies.errors import StudyError, choose
from slotlab.tasks.task import Task
from slotlab.training.checks.models import check_model, check_users_model, check_users_optimizer
from slotlab.training.curriculum import Curriculum
from slotlab.training.encodings import encoding_class
from slotlab.training.encodings.losses import LOSSES
from slotlab.training.model.learner import Learner
from slotlab.training.remedies.remedy import TASK
from slotlab.training.settings import Analysis, RowTraining, Training
from slotlab.training.setup import Setup
from slotlab.training.suites import Tests
from slotlab.training.trainer import Options, Trainer
from slotlab.training.trainers import optimizers

MOST_WEIGHTS = 1_000_000
REGRESSION = "squared-error"


@dataclass(frozen=True)
class Condition:
    """A condition's resolved tables. One that it does not use, such as `suites`, is empty."""

    name: str
    task: Table
    model: Table
    training: Table
    curriculum: Table
    growth: Table
    remedy: Table
    analysis: Table
    withhold: Table
    suites: Table
    relearning: Table
    code: dict[str, UserCode]  # by the key that names it, such as "model.kind"
    first_seed: int
    plugins: dict[str, UserCode]  # the user's tasks and optimiser, for a worker to install

    @staticmethod
    def resolve(name: str, tables: Table, folder: Path, first_seed: int) -> "Condition":
        tables = register_plugins(tables, folder)
        table = resolve_task(tables["task"], folder)
        kind, given = split_kind("model", tables["model"])
        code = UserCode.read(kind, folder) if is_reference(kind) else None
        kind = kind if code else choose("model", kind, MODELS)
        with user_errors(code):
            settings = model_settings(model_class(kind, code))
            model = {"kind": kind} | resolved(given, settings, "model.")
        task, trainer = build_task(table), trainer_of(tables)
        training = _resolve_training(tables, task, trainer)
        remedy = resolve_remedy(tables["remedy"])
        refuse_features(features_of(task, tables), task, trainer, build_remedy(remedy))
        with refusal(f"{task.description} "):
            task.check(training, bool(tables["curriculum"]))
        analysis = resolved(tables["analysis"], settings_of(Analysis), "analysis.")
        curriculum = resolve_curriculum(tables["curriculum"], table, training)
        withhold = resolve_withhold(tables["withhold"])
        stages = build_curriculum(curriculum, task, 1, build_watcher(withhold, table))
        refuse_features({"mixed stages": stages.order == "mixed"}, trainer)
        if task.blocks and not (curriculum or trainer.full_batch):
            training, analysis = fitted_to_stream(task.blocks, training, analysis, tables)
        found = {"model": model, "training": training, "analysis": analysis}
        with refusal(f"{trainer.description} "):
            found |= trainer.resolved(found, tables, stages)
        codes = ({"model.kind": code} if code else {}) | growth_code(tables["growth"], folder)
        return Condition(
            name=name or (code.name if code else kind),
            task=table,
            model=found["model"],
            training=found["training"],
            curriculum=curriculum,
            growth=resolve_growth(tables["growth"], codes),
            remedy=remedy,
            analysis=found["analysis"],
            withhold=withhold,
            suites=resolve_suites(tables["suites"], table, withhold),
            relearning=resolve_relearning(tables["relearning"], table, stages),
            code=codes,
            first_seed=first_seed,
            plugins=dict(plugins_in(tables)),
        )

    @property
    def tables(self) -> Table:
        return {section: getattr(self, section) for section in SECTIONS}

    @property
    def model_key(self) -> tuple[Any, ...]:
        """Equal for conditions whose models are the same."""
        task, code = build_task(self.task), self.code.get("model.kind")
        return json.dumps(self.model), code, task.inputs, task.outputs, layout(task)

    @property
    def check_key(self) -> Hashable:
        """Equal for conditions that `check` would judge alike, so that it need run only once."""
        remedy = [self.remedy.get(key) for key in ("kind", "buffer", "span")]
        streams = self.remedy and [self.task, self.curriculum, self.withhold]
        rows = has_rows(self.tables) and [self.task, self.training]
        stages, optimizer = len(self.curriculum.get("stages", [])), self.training.get("optimizer")
        tables = [self.growth, remedy, streams, rows, stages, optimizer, bool(self.relearning)]
        return self.model_key, json.dumps(tables)

    def net_key(self, trainer: Trainer, backend: Backend) -> Hashable:
        """Equal for conditions that train alike, so that one is timed or compared for them all."""
        training = [self.training.get(key) for key in ("optimizer", "window", "loss")]
        sizes = self.growth.get("max_slots"), self.remedy.get("kind")
        return self.model_key, *training, *sizes, backend.compiles and trainer.learning.digest

    def stages(self) -> Curriculum:
        task, watcher = build_task(self.task), build_watcher(self.withhold, self.task)
        return build_curriculum(self.curriculum, task, self.training["epoch_steps"], watcher)

    def trainer(self) -> Trainer:
        """Builds the condition's task, model and tests, and the trainer that joins them."""
        task, remedy, curriculum = build_task(self.task), build_remedy(self.remedy), self.stages()
        model, added = configured_model(self.model, self.code.get("model.kind"), task)
        columns, inputs = TASK in remedy.told, len(task.inputs)  # each column is a head
        heads = len(curriculum.tasks) if added.get("heads") == "separate" or columns else 1
        outputs = task.outputs * (1 if columns else heads)
        learner = Learner(functools.partial(model, inputs, outputs), inputs)
        usual_loss = {"loss": REGRESSION} if task.regression else {}
        training = Training.model_validate(usual_loss | self.training)
        watcher = build_watcher(self.withhold, self.task)
        loss = LOSSES[training.loss]
        encoding = encoding_class(task)(curriculum.task, loss, heads, curriculum.targets)
        setup = Setup(
            learner=learner.wrapped(remedy.wrapper(curriculum, learner.template)),
            encoding=encoding,
            curriculum=curriculum,
            training=training,
            row_training=RowTraining.model_validate(self.training),
            tests=Tests(
                curriculum.numbered(task),
                watcher,
                build_suites(self.suites, self.task, curriculum, watcher),
                {name: build_task(test["task"]) for name, test in self.relearning.items()},
            ),
            analysis=Analysis(**self.analysis),
            analysed=range(self.first_seed, self.first_seed + self.analysis["seeds"]),
            has_columns=columns,
        )
        common = Training.model_fields | RowTraining.model_fields
        numbers = {key: value for key, value in self.training.items() if key not in common}
        growth = build_growth(self.growth, self.code)
        options = Options(optimizer_of(self.training), numbers, added, growth, remedy)
        return trainer_of(self.tables).of(setup, options)

    def check(self) -> None:
        """Tries the growth rule, the model, the remedy and the optimiser, before any training."""
        with self.user_errors("growth"):
            if growth := build_growth(self.growth, self.code):
                for trigger in filter(None, (growth.trigger, growth.donor)):
                    trigger.check()
        with self.user_errors("model"):
            trainer = self.trainer()
            _check_size(trainer.learner, "it has")
            check_model(trainer)
            if "model.kind" in self.code:
                check_users_model(trainer)
            trainer.population([self.first_seed])
            if self.relearning and (trainer.encoding.heads > 1 or trainer.has_columns):
                raise ValueError("it has a head for each task, and so none for a relearning test")
            trainer.check()
            _check_size(trainer.largest().learner, "at growth.max_slots it has")
        with self.user_errors("remedy"):
            build_remedy(self.remedy).begin(trainer, np.arange(1))
        if optimizer := plugin(self.training.get("optimizer")):
            with user_errors(optimizer):
                check_users_optimizer(optimizer_of(self.training), self.training)

    @property
    def has_users_learner(self) -> bool:
        """Whether the user wrote the model or the optimiser."""
        return "model.kind" in self.code or bool(plugin(self.training.get("optimizer")))

    def backend(self, compared: set[object] | None = None) -> Backend:
        """Chooses the back end, and checks a user's model or optimiser on it against plain torch.

        `compared` has the `net_key` of each net that has been checked already, and gains this one.
        """
        # These load the compilers, for which a mistake in a study should not have to wait.
        from slotlab.training.backends import choose_backend
        from slotlab.training.checks.comparison import compare_with_plain_torch

        compared = set() if compared is None else compared
        with self.user_errors("model"):
            backend = choose_backend(trainer := self.trainer())
            if self.has_users_learner and (key := self.net_key(trainer, backend)) not in compared:
                compare_with_plain_torch(trainer, backend)
                compared.add(key)
        if backend.lacking and trainer.training.engine == "lanes":
            raise StudyError(
                f"Lanes lacks the operation '{backend.lacking}', which '{self.name}' needs. "
                'Set training.engine to "auto" or "torch".'
            )
        return backend

    @contextlib.contextmanager
    def user_errors(self, section: str = "") -> Iterator[None]:
        """Turn a complaint from the user's code into a message that says where it came from."""
        try:
            suspects = (code for key, code in self.code.items() if key.startswith(section))
            with user_errors(*suspects, beside=plugin(self.training.get("optimizer"))):
                yield
        except ValueError as error:
            whose = f"the {section} of " if section else "in "
            raise StudyError(f"{whose}condition '{self.name}': {error}") from error


def _check_size(learner: Learner, lead: str) -> None:
    if (weights := learner.parameters) > MOST_WEIGHTS:
        raise ValueError(f"{lead} {weights:,} weights, and the limit is {MOST_WEIGHTS:,}")


def _resolve_training(tables: Table, task: Task, trainer: type[Trainer]) -> Table:
    written, keys = tables["training"], training_keys(tables)
    training = {"max_epochs": trainer.default_epochs, "epoch_steps": task.epoch_steps} | written
    if keys and (strays := [key for key in written if key not in keys]):
        raise StudyError(
            f"training.{strays[0]} does not apply to {trainer.description}, which takes only "
            f"{', '.join(keys)}. `slotlab list` shows its settings."
        )
    if task.regression and training.setdefault("loss", REGRESSION) != REGRESSION:
        raise StudyError(f'the task is regression, so training.loss must be "{REGRESSION}".')
    for key, registry in (("optimizer", optimizers()), ("loss", LOSSES)):
        value = training.get(key, Training.model_fields[key].default)
        is_users = key == "optimizer" and plugin(value)
        training[key] = value if is_users else choose(f"training.{key}", value, registry)
    for_rows = settings_of(RowTraining) if task.training_rows else {}
    settings = training_settings(training)
    training = resolved(training, settings | for_rows, "training.")
    training["schedule"] = resolve_schedule(training, settings)
    return {key: training[key] for key in keys} if keys else training
