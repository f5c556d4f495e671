package kseq;

import java.util.List;
import java.util.Map;

/** What a host needs of a runtime. A tensor is a flat {@code int[]} or {@code float[]}. */
interface Engine extends AutoCloseable {
  List<String> signatures();

  /** A new array of zeros for each input, by name. */
  Map<String, Object> emptyInputs(String signature);

  Map<String, Object> run(String signature, Map<String, Object> inputs);

  @Override
  void close();
}
