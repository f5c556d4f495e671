"""The files, inputs and answers of taggers."""
