"""How much of a loss at the last step reaches each earlier state.

In a basic RNN the gradient is a product of one matrix, again and again, so it vanishes or
explodes. An LSTM whose forget gate is open adds to its state, and the gradient survives.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

UNITS, STEPS = 64, 100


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


def open_lstm() -> keras.layers.Layer:
    # Keras's order is input gate, forget gate, candidate, output gate.
    biases = keras.initializers.Constant(np.repeat([-3.0, 5.0, 0.0, 0.0], UNITS))
    return keras.layers.LSTMCell(UNITS, unit_forget_bias=False, bias_initializer=biases)


def main(out: Path) -> None:
    keras.utils.set_random_seed(0)
    inputs = np.random.normal(size=(16, STEPS, 4)).astype("float32")
    cells = {
        "basic RNN, weights of gain 0.9": basic_rnn(0.9),
        "basic RNN, weights of gain 3": basic_rnn(3.0),
        "LSTM, forget gate open": open_lstm(),
    }
    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, cell in cells.items():
        norms = gradient_norms(cell, inputs)
        axes.semilogy(norms[::-1], label=name)
        print(f"{name}: {norms[0]:.1e} at the first step")
    axes.set(xlabel="steps before the loss", ylabel="norm of the gradient at the state")
    axes.legend()
    figure.savefig(out, dpi=120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gradient.png"))
    main(parser.parse_args().out)
