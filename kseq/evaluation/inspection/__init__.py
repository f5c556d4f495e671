"""What a `.tflite` file is made of, and what it costs to run. Nothing here needs Keras."""
