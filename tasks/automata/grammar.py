"""Sentences whose verbs agree across nested clauses (Elman 1993). Predict each next word.

    boys who Mary chases walk .
    dog who sees cats who girl feeds hears John .

Depth is bounded, so the grammar is finite-state and the next word's probabilities are exact.
"""

import functools
from dataclasses import replace
from typing import Annotated, NamedTuple

from pydantic import Field

from slotlab.tasks.machine import Machine, Transition

NOUNS = {"one": ("boy", "girl", "cat", "dog"), "many": ("boys", "girls", "cats", "dogs")}
NAMES = ("Mary", "John")
# The probability that each verb takes an object.
VERBS = {"chase": 1.0, "feed": 1.0, "see": 0.5, "hear": 0.5, "walk": 0.0, "live": 0.0}
VERB_FORMS = (*(verb + "s" for verb in VERBS), *VERBS)
WORDS = (*NOUNS["one"], *NOUNS["many"], *NAMES, *VERB_FORMS, "who", ".")
NAMED, NESTED = 0.2, 0.25  # assumed: the share of names, and the chance of a further clause


class Item(NamedTuple):
    """A constituent that the sentence still has to produce."""

    kind: str
    depth: int = 0
    number: str = ""
    chance: float = 1  # the probability that it is produced at all
    gapped: bool = False  # the verb has no object, since the noun before the clause serves as one


Stack = tuple[Item, ...]
NextWords = dict[str, tuple[float, Stack]]  # each word's probability, and the stack after it
SENTENCE = Item("subject"), Item("stop")


def grammar(
    complex: Annotated[
        float, Field(ge=0, le=1, description="share of subjects that have a relative clause")
    ] = 0.75,
    informative: Annotated[
        float, Field(ge=0, le=1, description="share of clauses whose verb agrees with their noun")
    ] = 0.5,
    depth: Annotated[int, Field(ge=1, le=4, description="deepest nesting of clauses")] = 2,
) -> Machine:
    """Predict the next word of sentences with agreement across "who" clauses (Elman 1993)."""

    @functools.cache
    def next_words(stack: Stack) -> NextWords:
        item, rest = stack[0], stack[1:]
        if item.chance < 1:
            skipped = _weighted(next_words(rest), 1 - item.chance)
            return skipped | _weighted(next_words((item._replace(chance=1), *rest)), item.chance)
        match item.kind:
            case "stop":
                return {".": (1, SENTENCE)}
            case "who":
                return {"who": (1, (item._replace(kind="clause"), *rest))}
            case "clause":  # "who chases cats" shows its noun's number; "who cats chase" does not
                agreeing = next_words((item._replace(kind="verb"), *rest))
                other = next_words((Item("subject", item.depth, gapped=True), *rest))
                return _weighted(agreeing, informative) | _weighted(other, 1 - informative)
            case "verb":
                return verbs(item, rest)
        return nouns(item, rest)

    def verbs(item: Item, rest: Stack) -> NextWords:
        allowed = {verb: p for verb, p in VERBS.items() if p or not item.gapped}
        ending = "s" if item.number == "one" else ""
        found: NextWords = {}
        for verb, p in allowed.items():
            objects = [Item("object", item.depth, chance=p)] if p and not item.gapped else []
            found[verb + ending] = 1 / len(allowed), (*objects, *rest)
        return found

    def nouns(item: Item, rest: Stack) -> NextWords:
        main = item.kind == "subject" and not item.depth
        named = NAMED * (1 - complex if main else 1)
        clause = complex / (1 - named) if main else NESTED * complex * (item.depth < depth)
        found: NextWords = {}
        for number, words in (*NOUNS.items(), ("one", NAMES)):
            after = rest
            if item.kind == "subject":
                after = Item("verb", item.depth, number, gapped=item.gapped), *after
            if words != NAMES and clause > 0:
                after = Item("who", item.depth + 1, number, min(clause, 1)), *after
            share = named if words == NAMES else (1 - named) / 2
            found |= _weighted(dict.fromkeys(words, (1, after)), share / len(words))
        return found

    def transition(stack: Stack, word: str) -> Transition:
        chance, after = next_words(stack).get(word, (0, SENTENCE if word == "." else stack))
        likeliest = max(next_words(after).items(), key=lambda pair: pair[1][0])[0]
        inside = any(item.kind in ("verb", "clause") for item in after[1:])
        return Transition(chance, likeliest, "within a clause" if inside else "other", after)

    machine = Machine.explore(
        SENTENCE,
        transition,
        symbols=WORDS,
        responses=WORDS,
        trial_types=("within a clause", "other"),
        epoch_steps=1000,
        example="boys who Mary chases walk . dog sees cats .",
        variables=lambda stack: {
            "number": next((i.number for i in stack[::-1] if i.kind == "verb"), None)
        },
    )
    return replace(machine, predicts=True)


def _weighted(words: NextWords, weight: float) -> NextWords:
    return {word: (weight * p, stack) for word, (p, stack) in words.items() if weight}
