package kseq;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.text.Normalizer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/**
 * The replies, or examples of labels, that an app has added. The file itself never changes. Threads
 * may share it, and take turns.
 */
public final class Additions {
  public record Choice(String text, float confidence) {}

  private record Entry(String answer, String example) {}

  private final ModelFile file;
  private final Json settings;
  private final List<String> listed;
  private Map<Entry, float[]> vectors = new LinkedHashMap<>();

  public Additions(ModelFile file) {
    this.file = file.expect("reply", "classify");
    settings = file.manifest.get("additions");
    if (settings.isNull()) {
      throw new KseqException(
          "This file takes no additions. Run `kseq export` on its .keras file again.");
    }
    listed = file.manifest.get(file.task().equals("reply") ? "replies" : "labels").texts();
  }

  /** Adds a reply. */
  public void add(String reply) {
    add(reply, reply);
  }

  /** Adds an example of a label, which may be a new one. */
  public synchronized void add(String answer, String example) {
    var entry = new Entry(tidy(answer), tidy(example));
    vectors.put(entry, encode(entry));
  }

  /** Removes an added reply, or all added examples of a label. The file's own list stays. */
  public synchronized void remove(String answer) {
    vectors.keySet().removeIf(entry -> entry.answer().equals(tidy(answer)));
  }

  /** Returns the best answers among the file's and the added ones, best first. */
  public synchronized List<Choice> choose(String text) {
    Tensors table = new Job(file, text, Map.of()).finish(0).get(0).outputs();
    if (!table.has(file.task().equals("reply") ? "index" : "label")) return List.of(); // Blank.
    var answers = new ArrayList<>(listed);
    var indices = new HashMap<String, Integer>();
    for (int i = 0; i < listed.size(); i++) indices.put(listed.get(i), i);
    var entries = new ArrayList<>(vectors.keySet());
    int size = file.sizes("merge").get("added_index");
    for (int start = 0; start == 0 || start < entries.size(); start += size) {
      int[] index = new int[Math.min(size, entries.size() - start)];
      FloatBuffer added = FloatBuffer.allocate(index.length * settings.get("width").integer());
      for (int row = 0; row < index.length; row++) {
        Entry entry = entries.get(start + row);
        if (indices.putIfAbsent(entry.answer(), answers.size()) == null) {
          answers.add(entry.answer());
        }
        index[row] = indices.get(entry.answer());
        added.put(vectors.get(entry));
      }
      Map<String, Object> arrays = table.arrays();
      arrays.putAll(
          Map.of("added", added.array(), "added_index", index, "added_count", index.length));
      arrays.putAll(file.runStep("merge", arrays).arrays());
    }
    var best = new ArrayList<Choice>();
    for (int i = 0; i < table.first("count"); i++) {
      best.add(new Choice(answers.get(table.ints("index")[i]), table.floats("confidence")[i]));
    }
    return best;
  }

  /** Returns the additions as JSON, which holds their texts. Every host reads it. */
  public synchronized String save() {
    var entries = new JSONArray();
    vectors.forEach(
        (entry, vector) -> {
          ByteBuffer bytes = ByteBuffer.allocate(4 * vector.length).order(ByteOrder.LITTLE_ENDIAN);
          bytes.asFloatBuffer().put(vector);
          String base64 = Base64.getEncoder().encodeToString(bytes.array());
          entries.put(
              new JSONObject(
                  Map.of("answer", entry.answer(), "example", entry.example(), "vector", base64)));
        });
    String fingerprint = settings.get("fingerprint").text();
    return new JSONObject(Map.of("fingerprint", fingerprint, "entries", entries)).toString();
  }

  /** Replaces the additions by saved ones. Those of another model are encoded again. */
  public synchronized void load(String saved) {
    var loaded = new LinkedHashMap<Entry, float[]>();
    boolean isCurrent;
    try {
      var json = new JSONObject(saved);
      isCurrent = json.getString("fingerprint").equals(settings.get("fingerprint").text());
      JSONArray entries = json.getJSONArray("entries");
      for (int i = 0; i < entries.length(); i++) {
        JSONObject entry = entries.getJSONObject(i);
        byte[] bytes = Base64.getDecoder().decode(entry.getString("vector"));
        float[] vector = new float[bytes.length / 4];
        ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer().get(vector);
        loaded.put(new Entry(entry.getString("answer"), entry.getString("example")), vector);
      }
    } catch (JSONException | IllegalArgumentException error) {
      throw new KseqException("This text is damaged, or holds no saved additions.", error);
    }
    int width = settings.get("width").integer();
    loaded.replaceAll((entry, old) -> isCurrent && old.length == width ? old : encode(entry));
    vectors = loaded;
  }

  private float[] encode(Entry entry) {
    if (entry.answer().isEmpty()) throw new KseqException("A blank text cannot be added.");
    if (file.task().equals("reply") && !entry.example().equals(entry.answer())) {
      throw new KseqException("A reply takes no example: it is found by its own words.");
    }
    return new Embedder(file).vector(settings.get("signature").text(), entry.example());
  }

  private static String tidy(String text) {
    return Normalizer.normalize(text, Normalizer.Form.NFC).trim();
  }
}
