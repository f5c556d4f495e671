"""The settings that a model had before a run, and gets back if the run does not improve it."""

from contextlib import AbstractContextManager, nullcontext


class StartingSettings:
    """The part of a run's starting point that is not in the weights. By default there is none.

    Attributes:
        advice: What the user is told after a run that gained nothing.
    """

    advice = "Try a longer run, more data or a lower learning rate."

    def scoring(self) -> AbstractContextManager[None]:
        """Returns the context in which the starting weights are validated."""
        return nullcontext()

    def restore(self) -> None:
        """Gives these settings back to a model that has its starting weights again."""
