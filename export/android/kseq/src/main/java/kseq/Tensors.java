package kseq;

import java.util.Map;

/** A signature's outputs, by name. Each is flat, row after row. */
public record Tensors(Map<String, Object> arrays) {
  public boolean has(String name) {
    return arrays.containsKey(name);
  }

  public int[] ints(String name) {
    return (int[]) arrays.get(name);
  }

  public float[] floats(String name) {
    return (float[]) arrays.get(name);
  }

  /** Returns the only value or, after a search, that of the best result; or 0 if it is absent. */
  public int first(String name) {
    return has(name) ? ints(name)[0] : 0;
  }
}
