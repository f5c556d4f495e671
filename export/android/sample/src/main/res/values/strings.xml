<?xml version="1.0" encoding="utf-8"?>
<resources>
  <string name="app_name">kseq</string>
  <string name="open">Open a .tflite file</string>
  <string name="source">Type or paste a text</string>
  <string name="run">Run</string>
  <string name="stop">Stop</string>
  <string name="stopped">Stopped before the end of the text.</string>
  <string name="fault">“%1$s”: %2$s\n</string>
</resources>
