"""The import of a text encoder that has a head for tagging, such as `dslim/bert-base-NER`."""

from kseq.pretrained import conversion
from kseq.pretrained.bert import label_names, load_encoder
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.labels.data.readers import TextReader
from kseq.tasks.tag.data.scheme import infer_scheme
from kseq.tasks.tag.model import Tagger
from kseq.tasks.tag.model.subword_pooling import HEAD_GAIN

_NAMES = "Angela Merkel met Barack Obama in Berlin , and then Google and Toyota in Paris ."
_SURE, _MIN_SURE_SPANS = 0.9, 4


def convert(checkpoint: Checkpoint) -> Tagger:
    """Returns the checkpoint as a `Tagger`, which tags each word by its first subword."""
    encoder, tokenizer = load_encoder(checkpoint)
    labels = label_names(checkpoint)
    if len(set(labels)) < len(labels):
        raise ValueError(f"The id2label of {checkpoint.name} gives two outputs the same tag.")
    model = Tagger(encoder, TextReader(tokenizer), labels, scheme=None, pooling="first")
    model.ensure_built()
    conversion.fill_dense(checkpoint, model.head, "classifier")
    model.head.kernel.assign(model.head.kernel / HEAD_GAIN)
    model.scheme = "IOB1" if _writes_iob1(model) else "BIO"
    return model


def _writes_iob1(model: Tagger) -> bool:
    """Returns whether the model opens spans with I, as some that learnt CoNLL-2003 do.

    No checkpoint states its scheme, so the model is shown a sentence with well-known names.
    """
    if model.reader.encode(_NAMES, 1) is None:
        return False
    (decisions,) = model.tag([_NAMES])
    tags = [decision.label for decision in decisions]
    spans = model.tag_scheme.word_spans(tags)
    is_sure = sum(decisions[span.start].confidence > _SURE for span in spans) >= _MIN_SURE_SPANS
    has_begin_tag = any(str(tag).startswith("B") for tag in tags)
    return is_sure and not has_begin_tag and infer_scheme(model.labels, [tags]) == "IOB1"


CONVERTERS = {"encoder_tagger": convert}
