"""A Transformer's job on text: its steps in their order, and the arrays that they share."""

from collections.abc import Callable

from kseq.data.inputs import tidy_text
from kseq.tasks.language.data.lines import encode_text
from kseq.tasks.language.data.steps import framing, reading, replies, shared, words, writing
from kseq.tasks.language.data.steps.shared import MAX_RESULTS, Settings
from kseq.text.job import FLOAT, Entries, Job, floats, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import Status, as_string


def text_job(settings: Settings, network: writing.Network) -> Job:
    """Returns the job that continues a text, answers a message, or suggests words or replies."""
    reader, writer = reading.Reader(settings), writing.Writer(settings, network)
    ranker = replies.Ranker(settings)

    def tokenize(bytes: Tensor, length: Tensor) -> Entries:
        """Does in Python what the file's signature of this name does."""
        text = tidy_text(as_string(bytes, length), "source")
        ids = [*encode_text(settings.tokenizer, text), settings.end_id]
        is_too_long = len(ids) > settings.max_prompt
        return {"tokens": ids, "length": len(ids), "status": Status.TOO_LONG * is_too_long}

    steps: dict[str, Callable[..., Entries]] = {
        "read": reader.read,
        "tokenize": tokenize,
        "place": ranker.place,
        "frame": framing.Framer(settings, network.is_stepwise).frame,
        "advance": writer.advance,
        "choose": writer.choose,
        "spell": writer.spell,
        "branch": words.Suggester(settings).branch,
        "offer": words.offer,
        "propose": ranker.propose,
        "pick": replies.pick,
        "finish": reading.finish,
    }
    longest_list = MAX_RESULTS * (words.MAX_WORD_BYTES + 1)
    longest_reply = settings.max_answer * settings.pieces.longest + 1
    longest_output = min(MAX_RESULTS * longest_reply, shared.MAX_REPLIES_BYTES)
    buffers = {
        **dict.fromkeys(["input", "bytes"], integers(reader.window)),
        **dict.fromkeys(["prompt", "sequence"], integers(settings.capacity)),
        **dict.fromkeys(["seed", "results", "chance", "score", "raw_score"], FLOAT),
        **dict.fromkeys(["confidence", "ranking"], floats(MAX_RESULTS)),
        "output": integers(max(longest_list, longest_reply, longest_output)),
        "tokens": integers(settings.max_prompt),
        "memory": integers(framing.HEADER + settings.capacity),
        "scores": floats(settings.vocabulary_size),
        "read_scores": floats(settings.capacity),
        "token_scores": floats(settings.max_answer + 1),
        "search_state": floats(network.state_size),
        "lead": integers(words.MAX_WORD_BYTES),
        "paths": integers(words.FRONTIER * words.MAX_WORD_TOKENS),
        "path_chances": floats(words.FRONTIER),
        "words": integers(MAX_RESULTS * words.MAX_WORD_BYTES),
        "replies": integers(shared.MAX_REPLIES_BYTES),
        "reply_scores": floats(shared.MAX_REPLIES),
        "index": integers(MAX_RESULTS),
    }
    return Job(steps, buffers, shared.CHOICES)
