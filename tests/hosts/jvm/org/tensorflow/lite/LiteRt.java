package org.tensorflow.lite;

import com.sun.jna.Memory;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import java.util.Arrays;

/** Calls the C API of the libLiteRt.so in `jna.library.path`. A `size_t` is given as a long. */
final class LiteRt {
  private static final NativeLibrary LIBRARY = NativeLibrary.getInstance("LiteRt");

  private LiteRt() {}

  static void call(String function, Object... arguments) {
    int status = LIBRARY.getFunction("LiteRt" + function).invokeInt(arguments);
    if (status != 0) throw new IllegalArgumentException(function + " gave the status " + status);
  }

  /** Calls a function whose last parameter points to its result, and returns that memory. */
  static Memory result(int size, String function, Object... arguments) {
    var result = new Memory(size);
    Object[] all = Arrays.copyOf(arguments, arguments.length + 1);
    all[arguments.length] = result;
    call(function, all);
    return result;
  }

  static Pointer pointer(String function, Object... arguments) {
    return result(8, function, arguments).getPointer(0);
  }

  static long number(String function, Object... arguments) {
    return result(8, function, arguments).getLong(0);
  }

  static void destroy(String type, Pointer handle) {
    LIBRARY.getFunction("LiteRtDestroy" + type).invokeVoid(new Object[] {handle});
  }
}
