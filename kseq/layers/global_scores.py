"""Step scores that need not add up to one."""

from typing import Any

import keras

from kseq.layers.types import Tensor

# An optimizer moves every weight about equally fast, and these two have much further to go.
_BONUS_GAIN, _SHARE_GAIN = 30.0, 1.0


@keras.saving.register_keras_serializable("kseq")
class GlobalScores(keras.layers.Layer):
    """A token's score in a globally normalised model:

        log_probability + share * (logit - log_probability) + bonus

    With `share` at 1 that is the raw logit, and at any other value but 0 the network can still
    give each prefix the total mass that it likes. Both weights start at 0, so training starts
    from the ranking that the model has learnt, and not from its logits' arbitrary offsets.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bonus = self.add_weight(name="bonus", shape=(), initializer="zeros", autocast=False)
        self.share = self.add_weight(name="share", shape=(), initializer="zeros", autocast=False)
        self.supports_masking = True
        self.built = True

    def call(self, logits: Tensor) -> Tensor:
        """Returns the score of every token, given the `logits` `(..., vocabulary_size)` of all."""
        logits = keras.ops.cast(logits, "float32")
        return self.of(logits, keras.ops.log_softmax(logits))

    def of(self, logits: Tensor, log_probabilities: Tensor) -> Tensor:
        """The scores of any tokens, given both of these for each, in float32."""
        offsets = _SHARE_GAIN * self.share * (logits - log_probabilities)
        return log_probabilities + offsets + _BONUS_GAIN * self.bonus
