"""Every decision about sound, as the steps of the protocol in `export/FORMAT.md`.

Export traces these functions into signatures, and a Keras model runs them on NumPy. A step's
parameters name what it reads from the job's table, and it returns new entries for that table.
"""
