package kseq;

import java.util.Arrays;
import java.util.HashSet;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Writes down a clip, with Whisper or with an attention recogniser. */
public final class Transcriber {
  private static final int DETECT = -1;
  // Some scripts have no spaces, so outside the Latin one each character counts as a word.
  private static final Pattern WORD = Pattern.compile("[a-z]+|[\\p{L}\\p{N}]");

  private final ModelFile file;
  private final int[] opening; // Whisper's; otherwise null.

  /** For the file's own language. Whisper detects it if the file names none. */
  public Transcriber(ModelFile file) {
    this(file, file.manifest.get("language").text());
  }

  /** {@code language} is one of Whisper's codes, such as "de", or "" to detect it. */
  public Transcriber(ModelFile file, String language) {
    this.file = file.expect("whisper", "speech_attention");
    opening = file.task().equals("whisper") ? opening(file.manifest.get("ids"), language) : null;
  }

  /** Takes mono 16-bit PCM. Silence has no text, and more speech than fits is refused. */
  public Answer transcribe(short[] pcm, int rate) {
    Sound.checkRate(file, rate);
    float[] samples = new float[pcm.length];
    for (int i = 0; i < pcm.length; i++) samples[i] = Sound.sample(pcm[i]);
    Sound sound = new Sound(samples, rate).trimmed();
    if (sound.isSilent()) return Answer.EMPTY;

    float[] audio = sound.samples();
    int room = file.manifest.get("max_samples").integer();
    if (audio.length > room) {
      throw new KseqException(
          "The clip is longer than the model's " + (float) room / rate + " s. Cut it at a pause.");
    }
    Tensors found =
        file.run(
            "transcribe",
            opening == null
                ? Map.of("audio", audio, "length", audio.length)
                : Map.of(
                    "audio", audio, "length", audio.length,
                    "opening", opening, "opening_length", opening.length));
    Answer said = Answer.best(file, found);
    if (opening != null && isNoise(found, said.text(), sound)) return Answer.EMPTY;
    return new Answer(said.text().strip(), said.logProbability(), said.truncated());
  }

  private static int[] opening(Json ids, String language) {
    int start = ids.get("start").integer();
    int noStamps = ids.get("no_stamps").integer();
    Json languages = ids.get("languages");
    boolean onlyEnglish = languages.get("en").isNull();
    if (onlyEnglish && (language.isEmpty() || language.equals("en"))) {
      return new int[] {start, noStamps};
    }
    if (!language.isEmpty() && languages.get(language).isNull()) {
      throw new KseqException("The model does not know the language " + language + ".");
    }
    int spoken = language.isEmpty() ? DETECT : languages.get(language).integer();
    return new int[] {start, spoken, ids.get("transcribe").integer(), noStamps};
  }

  /**
   * The second test is that of Radford et al. (2022), section 4.5. It misses the confident "Thank
   * you" that Whisper writes for noise, which the first catches.
   */
  private boolean isNoise(Tensors found, String text, Sound sound) {
    float[] scores = found.floats("token_scores");
    double noSpeech = 1 - Math.exp(scores[0]);
    float[] written = Arrays.copyOfRange(scores, opening.length - 1, found.first("length") + 1);
    double meanScore = 0;
    for (float score : written) meanScore += score / written.length;
    var words = new HashSet<String>();
    for (Matcher word = WORD.matcher(text.toLowerCase(Locale.ROOT)); word.find(); ) {
      words.add(word.group());
    }
    return (noSpeech > 0.5 && words.size() <= 2 && sound.seconds() > 4)
        || (noSpeech > 0.6 && meanScore < -1)
        || words.isEmpty();
  }
}
