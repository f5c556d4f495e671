"""The inputs, labels and answers of classifiers and taggers."""
