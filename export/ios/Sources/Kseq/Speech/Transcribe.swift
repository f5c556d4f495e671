extension ModelFile {
  /// Writes down a whole recording of mono 16-bit PCM, of any length, with its times.
  public func transcribe(_ pcm: [Int16], rate: Int, choices: [String: String] = [:]) throws
    -> Answer
  {
    try transcribe(sound: pcm.lazy.map(Listener.sample), rate: rate, choices: choices)
  }

  /// Does the same for mono samples from -1 to 1.
  public func transcribe(samples: [Float], rate: Int, choices: [String: String] = [:]) throws
    -> Answer
  {
    try transcribe(sound: samples, rate: rate, choices: choices)
  }

  private func transcribe(sound: some Collection<Float>, rate: Int, choices: [String: String])
    throws -> Answer
  {
    var segments: [Segment] = []
    let listener = try Listener(self, rate: rate, choices: choices, isLive: false) { heard in
      segments += heard.segments
    }
    let text = try listener.hear(sound, isFinal: true)
    return Answer(
      text: text, truncated: listener.truncated, segments: segments, language: listener.language)
  }
}
