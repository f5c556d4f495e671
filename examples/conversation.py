"""Write free replies, from a table of context and response such as the Self-dialogue Corpus's.

The likeliest reply is short and bland. Drawn ones vary more.
"""

import argparse
from pathlib import Path

import kseq
from kseq.search import Beam, Sampling

MESSAGES = ["Do you like movies?", "Who is your favorite band?", "I watched the game last night."]


def main(table: Path, pairs: int, steps: int) -> None:
    contexts, responses = (side[:pairs] for side in kseq.read_conversations(table))
    model = kseq.Seq2Seq.for_data(contexts, responses, "convs2s", split_sentences=False)
    model.fit(contexts, responses, steps=steps)

    limit = model.max_target_length  # A free reply may stop there.
    likeliest = model.predict(MESSAGES, search=Beam(4, length_penalty=0.0, max_length=limit))
    drawn = model.predict(MESSAGES, search=Sampling(temperature=0.7, top_p=0.9, max_length=limit))
    for message, first, second in zip(MESSAGES, likeliest, drawn, strict=True):
        print(f"{message}\n  likeliest: {first}\n  drawn: {second}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--pairs", type=int, default=50_000)
    parser.add_argument("--steps", type=int, default=1000)
    main(**vars(parser.parse_args()))
