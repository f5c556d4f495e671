package kseq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;

/** Checks that a file is whole, and reads what it says of itself. LiteRT's API does neither. */
final class Manifest {
  private static final int FORMAT = 2;
  private static final int DIGEST_SIZE = 32;
  private static final int TFL3 = 0x334c4654;

  // The numbers of fields in LiteRT's flatbuffer schema.
  private static final int MODEL_BUFFERS = 4;
  private static final int MODEL_METADATA = 6;
  private static final int METADATA_NAME = 0;
  private static final int METADATA_BUFFER = 1;
  private static final int BUFFER_DATA = 0;

  private final ByteBuffer file;

  private Manifest(ByteBuffer content) {
    file = content.duplicate().order(ByteOrder.LITTLE_ENDIAN);
    file.clear(); // LiteRT too reads a buffer whole, wherever its position is.
  }

  static Json read(ByteBuffer content) {
    return new Manifest(content).read();
  }

  private Json read() {
    if (file.limit() < 8 || file.getInt(4) != TFL3) {
      throw new KseqException("This is not a .tflite file. Make one with `kseq export`.");
    }
    Json manifest;
    try {
      ByteBuffer entry = metadata("kseq");
      if (entry == null) {
        throw new KseqException("The file has no manifest: it was not written by `kseq export`.");
      }
      if (!isWhole()) throw damaged();
      manifest = Json.parse(UTF_8.decode(entry).toString());
    } catch (IndexOutOfBoundsException | IllegalArgumentException outsideTheFile) {
      throw damaged();
    }
    int format = manifest.get("format").integer();
    if (format > FORMAT) {
      throw new KseqException(
          "The file has format " + format + "; this host reads up to " + FORMAT + ". Upgrade it.");
    }
    return manifest;
  }

  private static KseqException damaged() {
    return new KseqException("The file is cut short, damaged or changed. Copy or export it again.");
  }

  private boolean isWhole() {
    int end = file.limit() - DIGEST_SIZE;
    try {
      MessageDigest sha = MessageDigest.getInstance("SHA-256");
      sha.update(range(0, end));
      return ByteBuffer.wrap(sha.digest()).equals(range(end, DIGEST_SIZE));
    } catch (NoSuchAlgorithmException impossible) {
      throw new AssertionError(impossible);
    }
  }

  private ByteBuffer metadata(String name) {
    int model = follow(0);
    if (field(model, MODEL_METADATA) == model) return null;
    int entries = follow(field(model, MODEL_METADATA));
    for (int i = 0; i < file.getInt(entries); i++) {
      int entry = element(entries, i);
      if (bytes(field(entry, METADATA_NAME)).equals(UTF_8.encode(name))) {
        int buffers = follow(field(model, MODEL_BUFFERS));
        int buffer = element(buffers, file.getInt(field(entry, METADATA_BUFFER)));
        return bytes(field(buffer, BUFFER_DATA));
      }
    }
    return null;
  }

  /** Where a table's field is; or where the table is, if it has no such field. */
  private int field(int table, int number) {
    int layout = table - file.getInt(table);
    int slot = 4 + 2 * number;
    return table + (slot < file.getChar(layout) ? file.getChar(layout + slot) : 0);
  }

  private int follow(int offset) {
    return offset + file.getInt(offset);
  }

  private int element(int vector, int index) {
    return follow(vector + 4 + 4 * index);
  }

  private ByteBuffer bytes(int field) {
    int vector = follow(field);
    return range(vector + 4, file.getInt(vector));
  }

  private ByteBuffer range(int start, int size) {
    ByteBuffer part = file.duplicate();
    part.limit(start + size).position(start);
    return part;
  }
}
