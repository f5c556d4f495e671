"""Runs on aarch64: answers each pickled `(path, signature, inputs)` on standard input."""

import functools
import pickle
import platform
import sys

from ai_edge_litert.interpreter import Interpreter


@functools.cache
def runners(path):
    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    names = interpreter.get_signature_list()
    return {name: interpreter.get_signature_runner(name) for name in names}


def send(answer):
    sys.stdout.buffer.write(pickle.dumps(answer))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    send(platform.machine())
    while sys.stdin.buffer.peek(1):
        path, signature, inputs = pickle.load(sys.stdin.buffer)
        send(runners(path)[signature](**inputs))
