"""The private parts of Keras, and of its TensorFlow backend, that kseq depends on.

Other modules reach them only through this one, and `tests/test_internals.py` fails when Keras
moves one. There are two exceptions, because they must not import Keras: the import hook in
`kseq._registration`, and the converter of keras-nlp's tokenizers in `kseq.data`.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras.src.optimizers.base_optimizer import BaseOptimizer
from keras.src.saving import saving_lib
from keras.src.trainers.data_adapters.data_adapter import DataAdapter as DataAdapter
from keras.src.utils.naming import to_snake_case

# The attributes in which a `tf.Graph` keeps the scopes of `tf.distribute` that are open.
TF_STRATEGY_STACK = "_distribution_strategy_stack"
TF_VARIABLE_CREATOR_STACK = "_variable_creator_stack"

_DISTRIBUTED_OPTIMIZER_METHODS = (
    "_backend_update_step",
    "_backend_increment_gradient_accumulators",
    "_apply_weight_decay",
    "_overwrite_model_variables_with_average_value",
)


class ModelWithOverrides(keras.Model):
    """A Keras model that overrides two private members of Keras's TensorFlow backend."""

    # Keras would trace a call on one float tensor for each export, whatever the call takes.
    _default_save_signature = None

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Builds the model from the first replica's batch, if there are several replicas."""
        # Keras would build from the mean of the replicas' batches, which differ in shape.
        if iterator is not None and model_strategy(self) is not None:
            *_, batches = next(iter(iterator))
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
        super()._maybe_symbolic_build(data_batch=data_batch)


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns `layer` and every layer inside it, at any depth."""
    return list(layer._flatten_layers())


def call_takes_training(layer: keras.Layer) -> bool:
    """Returns whether the layer's `call` has a `training` argument."""
    return bool(layer._call_has_training_arg)


def call_takes_mask(layer: keras.Layer) -> bool:
    """Returns whether the layer's `call` has a `mask` argument."""
    return bool(layer._call_has_mask_arg)


def replace_sublayer(parent: keras.Layer, name: str, layer: keras.Layer | None) -> None:
    """Sets an attribute of a built `parent` to `layer`, and drops the old layer's weights."""
    if getattr(parent, name, None) is not None:
        parent._tracker.untrack(getattr(parent, name))
    parent._tracker.unlock()  # Keras otherwise refuses new weights in a built model.
    setattr(parent, name, layer)
    parent._tracker.lock()


def declared_inputs(model: keras.Model) -> Any:
    """Returns the `keras.Input`s of a model, nested as it takes them, or None if it has none."""
    functional = getattr(model, "_functional", None) or model  # A Sequential holds a Functional.
    return getattr(functional, "_inputs_struct", None)


def clear_compiled_metrics(model: keras.Model) -> None:
    """Drops the metrics of the last `compile`, which Keras keeps if the next one gives none."""
    model._compile_metrics = None


def metric_takes_logits(metric: keras.Metric) -> bool:
    """Returns whether `metric` was made with `from_logits=True`."""
    return bool(getattr(metric, "from_logits", getattr(metric, "_from_logits", False)))


def copy_metric_direction(source: keras.Metric, target: keras.Metric) -> None:
    """Copies whether higher or lower is better, which callbacks read for `mode="auto"`."""
    target._direction = getattr(source, "_direction", None)


def optimized_variables(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Returns the model's variables for which `optimizer` was built."""
    return list(optimizer._trainable_variables)


def set_jax_optimizer_value(callback: keras.callbacks.Callback, index: int, value: Any) -> None:
    """Sets the value that JAX's training loop holds for the optimizer's variable at `index`.

    During an epoch the loop ignores the variables themselves. Reading `callback.model` would
    synchronise the two, but it copies all values back and forth while the GPU waits. On other
    backends this does nothing.
    """
    if keras.backend.backend() == "jax" and not callback._model._jax_state_synced:
        callback._model._jax_state["optimizer_variables"][index] = value


def model_strategy(model: keras.Model) -> Any:
    """Returns the `tf.distribute` strategy that `model` was made in, or None. TensorFlow only."""
    return model._distribute_strategy


def optimizer_strategy(optimizer: keras.Optimizer) -> Any:
    """Returns the `tf.distribute` strategy that `optimizer` was made in. TensorFlow only."""
    return optimizer._distribution_strategy


def single_device_methods(optimizer: keras.Optimizer) -> dict[str, Callable[..., Any]]:
    """Returns, by name, the plain version of each method that TensorFlow's optimizer distributes.

    A method that the optimizer's own class overrides is left out.
    """
    return {
        name: functools.partial(getattr(BaseOptimizer, name), optimizer)
        for name in _DISTRIBUTED_OPTIMIZER_METHODS
        if getattr(type(optimizer), name) is getattr(keras.Optimizer, name)
    }


def saved_layer_name(class_name: str) -> str:
    """Returns the name under which a weights file stores the first layer of a class in a list."""
    return str(to_snake_case(class_name))


def saved_weight_paths(model: keras.Model) -> set[str]:
    """Returns the path of each array that Keras would write to the weights file of `model`."""
    store = _PathStore()
    saving_lib._save_state(model, store, None, inner_path="", visited_saveables=set())
    return store.paths


class _PathStore(saving_lib.H5IOStore):
    """A weights file that keeps only the paths of the arrays that are written to it."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._group = ""

    def __bool__(self) -> bool:
        return True

    def make(self, path: str, metadata: Any = None) -> "_PathStore":
        """Starts the group of arrays at `path`, as Keras does for each layer."""
        self._group = f"{path}/vars".lstrip("/")
        return self

    def __setitem__(self, key: str, value: Any) -> None:
        self.paths.add(f"{self._group}/{key}")
