"""The import of a text encoder with a head for whole texts."""

from kseq.pretrained import bert, conversion
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.labels.data.readers import PairReader
from kseq.tasks.labels.model import Classifier, MultiLabelClassifier, Regressor


def convert(checkpoint: Checkpoint) -> Classifier | MultiLabelClassifier | Regressor:
    """Returns the model that the head was trained as. A head with one output gives a number."""
    encoder, tokenizer = bert.load_encoder(checkpoint)
    # A checkpoint does not say whether it was trained on single texts or on pairs.
    reader = PairReader(tokenizer, encoder.pair_separators, reads_single_texts=True)
    labels, problem = bert.label_names(checkpoint), checkpoint.config.get("problem_type")
    model: Classifier | MultiLabelClassifier | Regressor
    if len(labels) == 1:
        model = Regressor(encoder, reader, dropout=0.0)
    elif problem == "regression":
        raise ValueError(f"{checkpoint.name} predicts {len(labels)} numbers; kseq predicts one.")
    elif problem == "multi_label_classification":
        model = MultiLabelClassifier(encoder, reader, labels, dropout=0.0)
    else:
        model = Classifier(encoder, reader, labels, dropout=0.0)
    model.ensure_built()
    conversion.fill_dense(checkpoint, model.head, bert.classifier_name(checkpoint))
    return model


CONVERTERS = {"encoder_classifier": convert}
