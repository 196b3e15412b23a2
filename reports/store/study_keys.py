"""A condition's tables in `study.toml`. Nothing is imported, so a study is checked quickly."""

NAMED = ("suites", "relearning")  # each holds tables by name
SECTIONS = (
    "task",
    "model",
    "training",
    "curriculum",
    "growth",
    "remedy",
    "analysis",
    "withhold",
    *NAMED,
)

CASCADES = ("cascade", "recurrent-cascade")  # the kinds of model that are trained in phases
