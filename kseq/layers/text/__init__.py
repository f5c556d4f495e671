"""Tokenizers as graphs of integer operators, so that a `.tflite` file takes and gives text.

A text is an `int32` vector of UTF-8 bytes and then `END`, so that no tensor is ever empty.
Every step works on all places at once, and its time follows the text's length.
"""
