"""The steps around a search that make every decision about text, for Keras and in a file.

A pass answers one sentence. `reading` finds it, and takes out the `spans` that a network would
damage. `writing` turns the search's result into text, and puts each span back where `alignment`
says that it belongs.
"""
