import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.RecordComponent;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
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
      case "reply" -> new Replier(file).replies(text);
      case "label" -> new Labeller(file).label(text);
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

  private static Object forecast(Forecaster forecaster, Json request) {
    var rows = new ArrayList<Map<String, String>>();
    for (Json row : request.get("rows").items()) rows.add(strings(row));
    Json target = request.get("target");
    return target.isNull() ? forecaster.forecast(rows) : forecaster.forecast(rows, target.text());
  }

  private static Object listen(Json request) {
    var heard = new ArrayList<Listener.Heard>();
    var listener = new Listener(file, request.get("rate").integer(), heard::add);
    short[] pcm = pcm(request);
    int piece = request.get("piece").integer();
    for (int start = 0; start < pcm.length; start += piece) {
      short[] buffer = Arrays.copyOfRange(pcm, start, start + piece);
      listener.push(buffer, Math.min(piece, pcm.length - start));
    }
    listener.finish();
    return heard;
  }

  private static Object transcribe(Json request) {
    Json language = request.get("language");
    var transcriber =
        language.isNull() ? new Transcriber(file) : new Transcriber(file, language.text());
    return transcriber.transcribe(pcm(request), request.get("rate").integer());
  }

  private static short[] pcm(Json request) {
    List<Json> samples = request.get("pcm").items();
    short[] pcm = new short[samples.size()];
    for (int i = 0; i < pcm.length; i++) pcm[i] = (short) samples.get(i).integer();
    return pcm;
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
