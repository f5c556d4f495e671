package kseq;

import java.util.Map;

/** A signature's outputs, by name. Each is flat, row after row. */
public record Tensors(Map<String, Object> arrays) {
  public int[] ints(String name) {
    return (int[]) arrays.get(name);
  }

  public float[] floats(String name) {
    return (float[]) arrays.get(name);
  }

  /** The only value or, after a search, that of the best result. */
  public int first(String name) {
    return ints(name)[0];
  }
}
