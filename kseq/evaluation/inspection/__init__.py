"""Tools that find a `.tflite` file's contents and running costs. Nothing here needs Keras."""
