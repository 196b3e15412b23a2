"""Slot growth. A rule says when to allocate, and the `[growth]` table what an allocation does."""

from slotlab.training.growth.rules import Error, Manual, Never, Plateau, Random, Yoked

RULES: dict[str, type] = {
    "none": Never,
    "manual": Manual,
    "error": Error,
    "plateau": Plateau,
    "random": Random,
    "yoked": Yoked,
}
