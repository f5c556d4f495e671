"""Text as vectors of integers, so that a `.tflite` file can make every decision about it.

A text is an `int32` vector of UTF-8 bytes followed by `END`, so that no tensor is ever empty. Every
operation works on all positions at once, and its running time depends on the text's length.
Nothing here imports Keras: see `ops`.
"""
