extension ModelFile {
  /// Returns a translation, a summary, a continuation or a parse.
  public func generate(_ source: String, choices: [String: String] = [:]) throws -> Answer {
    try Job(expect("seq2seq", "lm", "parse"), source, choices: choices).finishAnswer()
  }

  /// Returns the best replies first, and none for a blank message.
  public func replies(to message: String) throws -> [(text: String, confidence: Float)] {
    let ranked = try Job(expect("reply"), message).finish()[0].outputs
    let texts = ranked.ints("index").compactMap { manifest.replies?[Int($0)] }
    return zip(texts, ranked.floats("confidence")).map { (text: $0, confidence: $1) }
  }

  /// Returns a classifier's one label, or a tagger's for each word; and none for blank text.
  public func label(_ text: String) throws -> [(text: String, label: String, confidence: Float)] {
    let pass = try Job(expect("classify", "tag"), text).finish()[0]
    let parts = manifest.task == "tag" ? words(of: pass) : [text]
    let (labels, probabilities) = (manifest.labels ?? [], pass.outputs.floats("probabilities"))
    return zip(parts.indices, pass.outputs.ints("label").map(Int.init)).map { place, label in
      (parts[place], labels[label], probabilities[place * labels.count + label])
    }
  }

  private func words(of pass: Job.Pass) -> [String] {
    let (source, spans) = (Array(pass.source.utf8), pass.outputs.ints("spans").map(Int.init))
    return (0..<spans.count / 2).prefix(pass.outputs.first("length")).map {
      String(decoding: source[spans[2 * $0]..<spans[2 * $0 + 1]], as: UTF8.self)
    }
  }
}
