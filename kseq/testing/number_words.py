"""A toy translation task that is learnt in seconds."""

import random

NUMBER_WORDS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf"}


def number_words(count: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """`count` lines of one to five English numbers, and the same in German."""
    choose = random.Random(seed)
    lines = [choose.choices(list(NUMBER_WORDS), k=choose.randint(1, 5)) for _ in range(count)]
    return [" ".join(line) for line in lines], [
        " ".join(map(NUMBER_WORDS.__getitem__, line)) for line in lines
    ]
