import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.RecordComponent;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import kseq.Forecaster;
import kseq.Generator;
import kseq.Json;
import kseq.KseqException;
import kseq.Labeller;
import kseq.Listener;
import kseq.ModelFile;
import kseq.Replier;
import kseq.Transcriber;
import org.json.JSONArray;
import org.json.JSONObject;

/** Uses the host as an app would. It answers each line of JSON with one. */
public final class Driver {
  public static void main(String[] arguments) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var out = new PrintStream(System.out, true, UTF_8);
    for (String line; (line = in.readLine()) != null; ) {
      var answer = new JSONObject();
      try {
        answer.put("result", toJson(answer(new Json(new JSONObject(line)))));
      } catch (KseqException | IllegalArgumentException refusal) {
        answer.put(refusal.getClass().getSimpleName(), refusal.getMessage());
      }
      out.println(answer);
    }
  }

  private static Object answer(Json request) throws Exception {
    var path = new File(request.get("file").text());
    String text = request.get("text").text();
    if (request.get("action").text().equals("minimal")) {
      try (var channel = FileChannel.open(path.toPath());
          var translator =
              new Translator(channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size()))) {
        return translator.translate(text);
      }
    }
    try (var file = ModelFile.open(path, 1)) {
      return switch (request.get("action").text()) {
        case "open" -> file.task();
        case "run" -> file.run(request.get("signature").text(), tensors(request.get("inputs")));
        case "generate" -> new Generator(file).generate(text);
        case "reply" -> new Replier(file).replies(text);
        case "label" -> new Labeller(file).label(text);
        case "forecast" -> forecast(new Forecaster(file), request);
        case "listen" -> listen(file, request);
        case "transcribe" -> transcribe(file, request);
        default -> throw new UnsupportedOperationException(request.get("action").text());
      };
    }
  }

  private static Object forecast(Forecaster forecaster, Json request) {
    var rows = new ArrayList<Map<String, String>>();
    for (Json row : request.get("rows").items()) {
      var cells = new HashMap<String, String>();
      for (String name : keys(row)) cells.put(name, row.get(name).text());
      rows.add(cells);
    }
    Json target = request.get("target");
    return target.isNull() ? forecaster.forecast(rows) : forecaster.forecast(rows, target.text());
  }

  private static Object listen(ModelFile file, Json request) {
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

  private static Object transcribe(ModelFile file, Json request) {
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

  private static List<String> keys(Json object) {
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
