"""How much of a loss at the last step reaches each earlier state.

In a basic RNN the gradient is a product of one matrix, again and again, so it vanishes or
explodes. A gate lets a state pass on unchanged, and the gradient with it, but only if its bias
holds it open for long enough.
"""

import argparse
from pathlib import Path

import keras
import matplotlib
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

UNITS, STEPS = 64, 100
# A gate with the bias log(t - 1) keeps a state for about t steps. A classifier's `fit` sets these.
SLOW = np.log(np.linspace(STEPS - 1, 1, UNITS))


def gradient_norms(cell: keras.layers.Layer, inputs: np.ndarray) -> np.ndarray:
    """For `inputs` `(batch, time, features)`: at each step, as a share of the last step's."""
    state = keras.layers.RNN(cell).get_initial_state(len(inputs))
    states = []
    with tf.GradientTape() as tape:
        for step in inputs.swapaxes(0, 1):
            tape.watch(state)
            output, state = cell(step, state)
            states.append(state)
        loss = tf.reduce_sum(output)
    gradients = tape.gradient(loss, states, unconnected_gradients="zero")
    norms = np.array([np.linalg.norm(np.float64(parts)) for parts in gradients])
    return norms / norms[-1]


def basic_rnn(gain: float) -> keras.layers.Layer:
    weights = keras.initializers.Orthogonal(gain)
    return keras.layers.SimpleRNNCell(UNITS, recurrent_initializer=weights)


def slow_lstm() -> keras.layers.Layer:
    # Keras's order is input gate, forget gate, candidate, output gate.
    biases = keras.initializers.Constant(np.concatenate([-SLOW, SLOW, np.zeros(2 * UNITS)]))
    return keras.layers.LSTMCell(UNITS, unit_forget_bias=False, bias_initializer=biases)


def slow_gru() -> keras.layers.Layer:
    biases = np.zeros((2, 3 * UNITS))
    biases[0, :UNITS] = SLOW  # The update gate comes first.
    return keras.layers.GRUCell(UNITS, bias_initializer=keras.initializers.Constant(biases))


def main(out: Path) -> None:
    keras.utils.set_random_seed(0)
    inputs = np.random.normal(size=(16, STEPS, 4)).astype("float32")
    cells = {  # With the style of each one's line.
        "basic RNN, weights of gain 0.9": (basic_rnn(0.9), "C3-"),
        "basic RNN, weights of gain 3": (basic_rnn(3.0), "C1-"),
        "LSTM, Keras's biases": (keras.layers.LSTMCell(UNITS), "C0:"),
        "GRU, Keras's biases": (keras.layers.GRUCell(UNITS), "C2:"),
        "LSTM, biases for the span": (slow_lstm(), "C0-"),
        "GRU, biases for the span": (slow_gru(), "C2-"),
    }
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    for name, (cell, style) in cells.items():
        norms = gradient_norms(cell, inputs)
        axes.semilogy(norms[::-1], style, label=name)
        print(f"{name}: {norms[0]:.1e} at the first step")
    axes.set(xlabel="steps before the loss", ylabel="norm of the gradient at the state")
    figure.legend(loc="outside right center", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # Text stays text, so an SVG is small.
        figure.savefig(out, dpi=120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gradient.png"))
    main(parser.parse_args().out)
