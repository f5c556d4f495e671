import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.RecordComponent;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import kseq.Additions;
import kseq.Conversation;
import kseq.Embedder;
import kseq.FaultException;
import kseq.Forecaster;
import kseq.Generator;
import kseq.Job;
import kseq.Json;
import kseq.KseqException;
import kseq.Labeller;
import kseq.Listener;
import kseq.ModelFile;
import kseq.Replier;
import kseq.Transcriber;
import org.json.JSONArray;
import org.json.JSONObject;
import org.tensorflow.lite.Interpreter;

/** Uses the host as an app would. It answers each line of JSON with one. */
public final class Driver {
  private static ModelFile file;

  public static void main(String[] arguments) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var out = new PrintStream(System.out, true, UTF_8);
    for (String line; (line = in.readLine()) != null; ) {
      var answer = new JSONObject();
      try {
        answer.put("result", toJson(answer(new Json(new JSONObject(line)))));
      } catch (KseqException refusal) {
        answer.put("refusal", refusal.getMessage());
        if (refusal instanceof FaultException failed) {
          answer.put("partialAnswer", failed.partialAnswer);
          answer.put("faults", toJson(failed.faults.stream().map(Driver::describe).toList()));
        }
      }
      out.println(answer);
    }
  }

  /** A request may {@code reuse} the last one's file, as a large file is slow to open. */
  private static Object answer(Json request) throws Exception {
    if (file == null || !request.get("reuse").isTrue()) {
      if (file != null) file.close();
      file = null;
      var path = new File(request.get("file").text());
      file = ModelFile.open(path, 1, delegate(request.get("delegate").text()));
    }
    String text = request.get("text").text();
    return switch (request.get("action").text()) {
      case "open" -> file.task();
      case "run" -> file.run(request.get("signature").text(), tensors(request.get("inputs")));
      case "job" -> stream(new Job(file, text, strings(request.get("choices"))), request);
      case "generate" -> new Generator(file).generate(text, strings(request.get("choices")));
      case "converse" -> converse(request);
      case "reply" -> new Replier(file).replies(text);
      case "label" -> new Labeller(file).label(text);
      case "embed" -> new Embedder(file).embed(text);
      case "additions" -> addAndChoose(request);
      case "forecast" -> forecast(new Forecaster(file), request);
      case "listen" -> listen(request);
      case "transcribe" -> transcribe(request);
      default -> throw new UnsupportedOperationException(request.get("action").text());
    };
  }

  /** Returns a delegate that is "absent", fails at "load" or at a later "run", or is "idle". */
  private static Consumer<Interpreter.Options> delegate(String kind) {
    if (kind.isEmpty()) return null;
    var goodCalls = new AtomicInteger(Map.of("load", 0, "run", 3).getOrDefault(kind, 1 << 30));
    return options -> {
      if (kind.equals("absent")) throw new UnsatisfiedLinkError("There is no GPU library.");
      options.addDelegate(
          () -> {
            if (goodCalls.getAndDecrement() > 0) return 1;
            throw new IllegalArgumentException("Internal error: the delegate failed.");
          });
    };
  }

  private static Object stream(Job job, Json request) throws Exception {
    boolean failedAtLoad = file.delegateFailure().isPresent();
    Json limit = request.get("passes");
    var passes = new JSONArray();
    while (!job.isDone() && (limit.isNull() || passes.length() < limit.integer())) {
      passes.put(new JSONObject(describe(job.next())).put("answer", job.answer()));
    }
    var failed = List.of(failedAtLoad, file.delegateFailure().isPresent());
    return Map.of("passes", passes, "delegateFailed", failed);
  }

  private static Map<String, Object> describe(Job.Pass pass) {
    return Map.of("source", pass.source(), "fault", pass.fault(), "message", pass.message());
  }

  private static Object converse(Json request) {
    var talk = new Conversation(file);
    talk.add("system", "Count.");
    var partials = new ArrayList<List<String>>();
    for (String message : request.get("texts").texts()) {
      partials.add(new ArrayList<>());
      talk.send(message, partials.get(partials.size() - 1)::add);
    }
    int forgotten = talk.forgotten();
    var resumed = new Conversation(file);
    resumed.memory = talk.memory.clone();
    resumed.add("user", "again");
    var best = new ArrayList<>(resumed.suggest(request.get("text").text(), 1));
    best.addAll(resumed.choose(request.get("replies").texts(), 2));
    return new Conversed(partials, forgotten, best);
  }

  public record Conversed(
      List<List<String>> partials, int forgotten, List<Conversation.Suggestion> best) {}

  private static Object addAndChoose(Json request) {
    var additions = new Additions(file);
    if (!request.get("saved").isNull()) additions.load(request.get("saved").text());
    for (Json pair : request.get("add").items()) {
      additions.add(pair.texts().get(0), pair.texts().get(1));
    }
    request.get("remove").texts().forEach(additions::remove);
    return new Chosen(
        request.get("texts").texts().stream().map(additions::choose).toList(), additions.save());
  }

  public record Chosen(List<List<Additions.Choice>> chosen, String saved) {}

  private static Object forecast(Forecaster forecaster, Json request) {
    var rows = new ArrayList<Map<String, String>>();
    for (Json row : request.get("rows").items()) rows.add(strings(row));
    Map<String, String> options = strings(request.get("choices"));
    if (request.get("memory").isNull()) return forecaster.forecast(rows, options);
    List<Json> numbers = request.get("memory").items();
    float[] memory = new float[numbers.size()];
    for (int i = 0; i < memory.length; i++) memory[i] = (float) numbers.get(i).number();
    return forecaster.update(rows, options, memory);
  }

  /** Returns what was reported for each of the {@code pieces}, and then at the end. */
  private static Object listen(Json request) {
    var steps = new ArrayList<List<Listener.Heard>>();
    Consumer<Listener.Heard> report = heard -> steps.get(steps.size() - 1).add(heard);
    int rate = request.get("rate").integer();
    Map<String, String> choices = strings(request.get("choices"));
    Listener listener;
    if (!request.get("live").isNull()) listener = Listener.ofRecording(file, rate, choices, report);
    else if (choices.isEmpty()) listener = new Listener(file, rate, report);
    else listener = new Listener(file, rate, choices, report);
    short[] pcm = pcm(request);
    float[] samples = samples(request);
    int start = 0;
    for (Json piece : request.get("pieces").items()) {
      steps.add(new ArrayList<>());
      int count = piece.integer();
      int end = start + count + 9; // A buffer is seldom full.
      if (pcm.length > 0) listener.push(Arrays.copyOfRange(pcm, start, end), count);
      else listener.push(Arrays.copyOfRange(samples, start, end), count);
      start += count;
    }
    steps.add(new ArrayList<>());
    listener.finish();
    return steps;
  }

  private static Object transcribe(Json request) {
    Json language = request.get("language");
    var transcriber =
        language.isNull()
            ? new Transcriber(file, strings(request.get("choices")))
            : new Transcriber(file, language.text());
    int rate = request.get("rate").integer();
    return request.get("pcm").isNull()
        ? transcriber.transcribe(samples(request), rate)
        : transcriber.transcribe(pcm(request), rate);
  }

  private static short[] pcm(Json request) {
    ByteBuffer bytes = decoded(request.get("pcm"));
    short[] pcm = new short[bytes.capacity() / 2];
    bytes.asShortBuffer().get(pcm);
    return pcm;
  }

  private static float[] samples(Json request) {
    ByteBuffer bytes = decoded(request.get("samples"));
    float[] samples = new float[bytes.capacity() / 4];
    bytes.asFloatBuffer().get(samples);
    return samples;
  }

  private static ByteBuffer decoded(Json base64) {
    byte[] bytes = Base64.getDecoder().decode(base64.text());
    return ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
  }

  private static Map<String, Object> tensors(Json inputs) {
    var tensors = new HashMap<String, Object>();
    for (String name : keys(inputs)) {
      List<Json> values = inputs.get(name).items();
      int[] ints = values.stream().mapToInt(Json::integer).toArray();
      float[] floats = new float[ints.length];
      for (int i = 0; i < floats.length; i++) floats[i] = (float) values.get(i).number();
      tensors.put(name, values.get(0).value() instanceof Integer ? ints : floats);
    }
    return tensors;
  }

  private static Map<String, String> strings(Json object) {
    var strings = new HashMap<String, String>();
    for (String name : keys(object)) strings.put(name, object.get(name).text());
    return strings;
  }

  private static List<String> keys(Json object) {
    if (object.isNull()) return List.of();
    return new Json(((JSONObject) object.value()).names()).texts();
  }

  private static Object toJson(Object value) throws Exception {
    if (value instanceof List<?> list) {
      var array = new JSONArray();
      for (Object item : list) array.put(toJson(item));
      return array;
    }
    if (!(value instanceof Record)) return JSONObject.wrap(value);
    var object = new JSONObject();
    for (RecordComponent field : value.getClass().getRecordComponents()) {
      object.put(field.getName(), toJson(field.getAccessor().invoke(value)));
    }
    return object;
  }
}
