import Foundation

extension ModelFile {
  /// Writes down a clip of mono PCM, with Whisper or with an attention recogniser.
  public func transcribe(_ pcm: [Int16], rate: Int) throws -> Answer {
    try check(rate: rate)
    let audio = pcm.map { Float($0) / 32768 }
    if let most = manifest.maxSamples, audio.count > most {
      throw KseqError("The clip is over the model's \(most / rate) s. Cut it at a pause.")
    }
    let frames = stride(from: 0, to: audio.count, by: rate / 50)
    guard frames.contains(where: { isAudible(audio[$0...].prefix(rate / 50)) }) else {
      return Answer()
    }
    var inputs = ["audio": pack(audio), "length": pack(audio.count)]
    guard let ids = manifest.ids else { return try best(run("transcribe", inputs)) }

    let language: Int32 = ids.languages[manifest.language ?? ""] ?? -1  // -1 detects it.
    let task = ids.languages.isEmpty ? [] : [language, ids.transcribe]
    let opening = [ids.start] + task + [ids.noStamps]
    inputs["opening"] = pack(opening)
    inputs["opening_length"] = pack(opening.count)
    let found = try run("transcribe", inputs)
    // The test for no speech of Radford et al. (2022), section 4.5.
    let scores = found.floats("token_scores")
    let written = scores.prefix(found.first("length") + 1).dropFirst(opening.count - 1)
    let meanScore = written.reduce(0, +) / Float(written.count)
    if 1 - exp(scores[0]) > 0.6, meanScore < -1 { return Answer() }
    let said = try best(found)
    return Answer(text: said.text.trimmed, truncated: said.truncated)
  }
}
