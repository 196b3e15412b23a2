"""One arm of a study: a task, a model and a way to train, with every setting spelt out."""

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from torch import nn

from slotlab.models import MODELS
from slotlab.models.cascade import Cascade
from slotlab.reports.store.study_keys import CASCADES, SECTIONS
from slotlab.studies.code.plugins import plugged, plugin, plugins_in
from slotlab.studies.code.user_code import UserCode, blamed, is_reference
from slotlab.studies.config.settings import (
    FROM_TASK,
    Setting,
    Table,
    checked,
    resolved,
    settings_of,
)
from slotlab.studies.config.stream_defaults import fitted_to_stream
from slotlab.studies.config.tables import rows as rows_table
from slotlab.studies.config.tables.cascade import MAX_EPOCHS, cascade_training, is_cascade
from slotlab.studies.config.tables.curriculum import build_curriculum, resolve_curriculum
from slotlab.studies.config.tables.growth import build_growth, growth_code, resolve_growth
from slotlab.studies.config.tables.optimizer import optimizer_of, training_settings
from slotlab.studies.config.tables.relearning import resolve_relearning
from slotlab.studies.config.tables.remedy import build_remedy, resolve_remedy
from slotlab.studies.config.tables.schedule import resolve_schedule
from slotlab.studies.config.tables.suites import build_suites, resolve_suites
from slotlab.studies.config.tables.task import build_task, resolve_task, split_kind
from slotlab.studies.config.tables.user_task import check_recording
from slotlab.studies.config.tables.withhold import build_watcher, resolve_withhold
from slotlab.studies.errors import StudyError, choose
from slotlab.training.cascade.settings import Phases
from slotlab.training.checks import check_model, check_users_model, check_users_optimizer
from slotlab.training.curriculum import Curriculum
from slotlab.training.encoding import Encoding
from slotlab.training.fitting.heads import Fit, RowEncoding
from slotlab.training.generalisation.suites import Tests
from slotlab.training.growth.checks import check_growth
from slotlab.training.learner import Learner
from slotlab.training.losses import LOSSES
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.recipe import Recipe
from slotlab.training.remedies.remedy import TASK
from slotlab.training.settings import Analysis, Training

if TYPE_CHECKING:
    from slotlab.training.backends import Backend

MOST_WEIGHTS = 1_000_000
REGRESSION = "squared-error"


class AnyModel(BaseModel):
    """What every model takes, unless it has a setting of that name itself."""

    heads: Literal["shared", "separate"] = Field(
        "shared", description="shared outputs, or separate ones for each task"
    )


@dataclass(frozen=True)
class Condition:
    """A table such as `curriculum` or `suites` is empty where there is none."""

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
    plugins: dict[str, UserCode]  # its own tasks and optimiser, for a worker to install

    @staticmethod
    def resolve(name: str, tables: Table, folder: Path, first_seed: int) -> "Condition":
        tables = plugged(tables, folder)
        task = resolve_task(tables["task"], folder)
        kind, given = split_kind("model", tables["model"])
        own = UserCode.read(kind, folder) if is_reference(kind) else None
        kind = kind if own else choose("model", kind, MODELS)
        with blamed(own):
            model = {"kind": kind} | resolved(
                given, model_settings(model_class(kind, own)), "model."
            )
        machine = build_task(task)
        training = {"epoch_steps": machine.epoch_steps} | tables["training"]
        if machine.lesson and not is_cascade(model):
            training = {"max_epochs": rows_table.MAX_EPOCHS} | training
        if is_cascade(model):
            training = {"max_epochs": MAX_EPOCHS} | training
        elif machine.targets is not None and training.setdefault("loss", REGRESSION) != REGRESSION:
            raise StudyError(f'the task is regression, so training.loss must be "{REGRESSION}".')
        for key, registry in (("optimizer", OPTIMIZERS), ("loss", LOSSES)):
            value = training.get(key, Training.model_fields[key].default)
            own_code = key == "optimizer" and plugin(value)
            training[key] = value if own_code else choose(f"training.{key}", value, registry)
        fit = settings_of(Fit) if machine.lesson else {}
        training = resolved(training, training_settings(training) | fit, "training.")
        rows_table.check_rows(machine, is_cascade(model), training, tables)
        check_recording(machine, training, tables)
        training["schedule"] = resolve_schedule(training, training_settings(training))
        analysis = resolved(tables["analysis"], settings_of(Analysis), "analysis.")
        curriculum = resolve_curriculum(tables["curriculum"], task, training)
        withhold = resolve_withhold(tables["withhold"])
        stages = build_curriculum(curriculum, machine, 1, build_watcher(withhold, task))
        if is_cascade(model):
            training, analysis = (
                cascade_training(model, training, tables, stages),
                analysis | {"every": 1},
            )
        elif machine.blocks and not curriculum:
            training, analysis = fitted_to_stream(machine.blocks, training, analysis, tables)
        code = ({"model.kind": own} if own else {}) | growth_code(tables["growth"], folder)
        return Condition(
            name or (own.name if own else kind),
            task,
            model,
            training,
            curriculum,
            resolve_growth(tables["growth"], code),
            resolve_remedy(tables["remedy"]),
            analysis,
            withhold,
            resolve_suites(tables["suites"], task, withhold),
            resolve_relearning(tables["relearning"], task, stages),
            code,
            first_seed,
            dict(plugins_in(tables)),
        )

    @property
    def tables(self) -> Table:
        return {section: getattr(self, section) for section in SECTIONS}

    @property
    def model_key(self) -> tuple[Any, ...]:
        """Equal for conditions whose models are the same."""
        machine = build_task(self.task)
        return (
            json.dumps(self.model),
            self.code.get("model.kind"),
            machine.inputs,
            machine.outputs,
            rows_table.layout(machine),
        )

    def stages(self) -> Curriculum:
        machine, watcher = build_task(self.task), build_watcher(self.withhold, self.task)
        return build_curriculum(self.curriculum, machine, self.training["epoch_steps"], watcher)

    def recipe(self) -> Recipe:
        machine, (kind, given) = build_task(self.task), split_kind("model", self.model)
        model, remedy = model_class(kind, self.code.get("model.kind")), build_remedy(self.remedy)
        settings = checked(given, model_settings(model))
        added = {k: settings.pop(k) for k in list(settings) if k not in settings_of(model)}
        separate, regression = added.get("heads") == "separate", machine.targets is not None
        offered = dict(zip(FROM_TASK, (machine.inputs, rows_table.layout(machine)), strict=True))
        settings |= {k: v for k, v in offered.items() if k in inspect.signature(model).parameters}
        curriculum = self.stages()
        columns, inputs = TASK in remedy.told, len(machine.inputs)  # each column is a head
        heads = len(curriculum.tasks) if separate or columns else 1
        outputs = machine.outputs * (1 if columns else heads)
        learner = Learner(functools.partial(model, inputs, outputs, **settings), inputs)
        encoding = Encoding(machine.features, machine.outputs, heads, curriculum.targets)
        if lesson := machine.lesson:
            encoding = RowEncoding(lesson.data.x, machine.outputs, heads, None, data=lesson.data)
        known = Training.model_fields | Fit.model_fields
        return Recipe(
            learner.wrapped(remedy.wrapper(curriculum, learner.template)),
            encoding,
            Training.model_validate(({"loss": REGRESSION} if regression else {}) | self.training),
            optimizer_of(self.training),
            {k: v for k, v in self.training.items() if k not in known},
            curriculum,
            build_growth(self.growth, self.code),
            remedy,
            Phases(**added) if is_cascade(self.model) else None,
            Fit.model_validate(self.training) if lesson else None,
            Tests(
                curriculum.numbered(machine),
                watcher := build_watcher(self.withhold, self.task),
                build_suites(self.suites, self.task, curriculum, watcher),
                {name: build_task(own["task"]) for name, own in self.relearning.items()},
            ),
            Analysis(**self.analysis),
            range(self.first_seed, self.first_seed + self.analysis["seeds"]),
        )

    def check(self) -> None:
        """Try the growth rule, and build the model, take a step with it and let it grow."""
        with self.blamed("growth"):
            if growth := build_growth(self.growth, self.code):
                for trigger in filter(None, (growth.trigger, growth.donor)):
                    trigger.check()
        with self.blamed("model"):
            recipe = self.recipe()
            _check_size(recipe.learner, "it has")
            check_model(recipe)
            if "model.kind" in self.code:
                check_users_model(recipe)
            recipe.population([self.first_seed])
            if self.relearning and (recipe.encoding.heads > 1 or recipe.has_columns):
                raise ValueError("it has a head for each task, and so none for a relearning test")
            if growth:
                check_growth(recipe)
                _check_size(recipe.largest().learner, "at growth.max_slots it has")
        with self.blamed("remedy"):
            recipe.remedy.begin(recipe, np.arange(1))
        if optimizer := plugin(self.training.get("optimizer")):
            with blamed(optimizer):
                check_users_optimizer(recipe)

    @property
    def has_users_learner(self) -> bool:
        """Whether the user wrote its model or its optimiser."""
        return "model.kind" in self.code or bool(plugin(self.training.get("optimizer")))

    def backend(self) -> "Backend":
        """Its back end, on which a user's model or optimiser has trained as in plain torch."""
        # These load the compilers, for which a mistake in a study should not have to wait.
        from slotlab.training.backends import Backend
        from slotlab.training.comparison import compare_with_plain_torch

        with self.blamed("model"):
            recipe = self.recipe()
            backend = Backend.choose(recipe)
            if self.has_users_learner:
                compare_with_plain_torch(recipe, backend)
        return backend

    @contextlib.contextmanager
    def blamed(self, section: str = "") -> Iterator[None]:
        """Turn a complaint from the user's code into a message that says where it came from."""
        try:
            suspects = (code for key, code in self.code.items() if key.startswith(section))
            with blamed(*suspects, beside=plugin(self.training.get("optimizer"))):
                yield
        except ValueError as error:
            whose = f"the {section} of " if section else "in "
            raise StudyError(f"{whose}condition '{self.name}': {error}") from error


def _check_size(learner: Learner, lead: str) -> None:
    if (weights := learner.parameters) > MOST_WEIGHTS:
        raise ValueError(f"{lead} {weights:,} weights, and the limit is {MOST_WEIGHTS:,}")


def model_settings(model: Callable[..., nn.Module]) -> dict[str, Setting]:
    added = Phases if isinstance(model, type) and issubclass(model, Cascade) else AnyModel
    return settings_of(model) | settings_of(added) | settings_of(model)


def model_class(kind: str, code: UserCode | None) -> Callable[..., nn.Module]:
    if code is None:
        return MODELS[kind]
    found = code.load()
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise StudyError(f"{kind} is not a torch.nn.Module.")
    if issubclass(found, Cascade):
        raise StudyError(
            f"{kind} is a cascade, which only the kinds {' and '.join(CASCADES)} train."
        )
    return found
