"""Token scores for globally normalised models, whose steps need not be distributions."""

from typing import Any

import keras

from kseq.layers.types import Tensor

# An optimizer moves all weights about equally fast. A gain speeds up one that must move far.
_BONUS_GAIN, _SHARE_GAIN = 30.0, 1.0


@keras.saving.register_keras_serializable("kseq")
class GlobalScores(keras.layers.Layer):
    """Computes each token's score in a globally normalised model:

        log_probability + share * (logit - log_probability) + bonus

    With `share` at 1 that is the raw logit, and at any other value but 0 the network can still
    give each prefix any total mass. Both weights start at 0, so training starts from the ranking
    that the model has learnt, and not from its logits' arbitrary offsets.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bonus = self.add_weight(name="bonus", shape=(), initializer="zeros", autocast=False)
        self.share = self.add_weight(name="share", shape=(), initializer="zeros", autocast=False)
        self.supports_masking = True
        self.built = True

    def call(self, logits: Tensor) -> Tensor:
        """Returns the score of every token, from `logits` of shape `(..., vocabulary_size)`."""
        logits = keras.ops.cast(logits, "float32")
        return self.score_tokens(logits, keras.ops.log_softmax(logits))

    def score_tokens(self, logits: Tensor, log_probabilities: Tensor) -> Tensor:
        """Returns the scores of any tokens, given their float32 logits and log-probabilities."""
        offsets = _SHARE_GAIN * self.share * (logits - log_probabilities)
        return log_probabilities + offsets + _BONUS_GAIN * self.bonus
