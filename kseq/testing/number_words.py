"""A toy translation task that is learnt in seconds."""

import random

NUMBER_WORDS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf"}


def number_words(count: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """Returns `count` lines of one to five English number words, and their German translations."""
    generator = random.Random(seed)
    lines = [generator.choices(list(NUMBER_WORDS), k=generator.randint(1, 5)) for _ in range(count)]
    german = [" ".join(NUMBER_WORDS[word] for word in line) for line in lines]
    return [" ".join(line) for line in lines], german
