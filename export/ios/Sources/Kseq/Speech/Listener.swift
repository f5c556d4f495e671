import Foundation

/// Recognises live sound with a CTC model. How the sound is cut into pieces changes nothing.
public final class Listener {
  /// Gets the utterance so far or, once it has `ended`, its final text.
  public typealias Report = (_ text: String, _ ended: Bool) -> Void

  private let file: ModelFile, framing: Manifest.Framing, report: Report
  private let pauseFrames: Int  // A second with no new token ends an utterance.
  private var waiting: [Float] = []
  private var state = Data()
  private var utterance: [(token: Int32, scores: [Float])] = []
  private var framesSinceSound = Int(Int32.max)
  private var chunkSamples: Int { framing.chunkFrames * framing.frameSamples }

  public init(_ file: ModelFile, rate: Int, report: @escaping Report) throws {
    guard let framing = file.manifest.framing else { throw KseqError("This is not a CTC model.") }
    try file.check(rate: rate)
    self.file = file
    self.framing = framing
    self.report = report
    pauseFrames = (rate + framing.frameSamples - 1) / framing.frameSamples
  }

  /// Hears more mono PCM.
  public func push(_ pcm: [Int16]) throws {
    let sound = waiting + pcm.map { Float($0) / 32768 }
    let ready = sound.count - sound.count % chunkSamples
    waiting = Array(sound[ready...])
    for start in stride(from: 0, to: ready, by: chunkSamples) {
      try hear(Array(sound[start..<start + chunkSamples]))
    }
  }

  /// The sound has ended. Reports the last utterance.
  public func finish() throws {
    let delay = framing.delayFrames * framing.frameSamples
    let rest = floorDivide(-(waiting.count + delay), chunkSamples).rest
    try push([Int16](repeating: 0, count: delay + rest))
    if utterance.contains(where: { $0.token != 0 }) { try end(at: utterance.count) }
  }

  private func hear(_ audio: [Float]) throws {
    let heard = try file.run("stream", ["audio": pack(audio), "state": state])
    state = heard.data["next_state"] ?? Data()
    let (tokens, scores) = (heard.ints("tokens"), heard.floats("log_probabilities"))
    let (width, size) = (scores.count / tokens.count, framing.frameSamples)
    for (frame, token) in tokens.enumerated() {
      let audible = isAudible(audio[frame * size..<(frame + 1) * size])
      framesSinceSound = audible ? 0 : framesSinceSound + 1
      let said = framesSinceSound <= 2 * framing.delayFrames + 1 ? token : 0
      utterance.append((token: said, scores: Array(scores[frame * width..<(frame + 1) * width])))
      try endIfDue()
    }
    guard tokens.contains(where: { $0 != 0 }) else { return }
    var partial = try greedyText(before: utterance.count)
    while partial.hasSuffix("\u{FFFD}") { partial.removeLast() }  // Half of a character waits.
    if !partial.isEmpty { report(partial, false) }
  }

  private func endIfDue() throws {
    guard let last = utterance.lastIndex(where: { $0.token != 0 }) else {
      utterance = Array(utterance.suffix(framing.delayFrames + 1))  // May belong to the next one.
      return
    }
    if utterance.count - 1 - last >= pauseFrames {
      try end(at: utterance.count)
    } else if utterance.count == framing.maxFrames {
      try end(at: lastBreak())
    }
  }

  /// The frame where the last word begins or, in a script without spaces, the last character.
  private func lastBreak() throws -> Int {
    let whole = try greedyText(before: utterance.count)
    var lastCharacter: Int?
    for frame in utterance.indices.reversed() where utterance[frame].token != 0 {
      let before = try greedyText(before: frame)
      if before.isEmpty || before.hasSuffix("\u{FFFD}") { continue }
      if whole.hasPrefix(before + " ") { return frame }
      lastCharacter = lastCharacter ?? frame
    }
    return lastCharacter ?? utterance.count
  }

  private func end(at frame: Int) throws {
    let scores: [Float] = utterance.prefix(frame).flatMap { $0.scores }
    utterance.removeFirst(frame)
    let found = try file.run("search", ["log_probabilities": pack(scores), "length": pack(frame)])
    try report(file.bestText(found).trimmed, true)
  }

  private func greedyText(before frame: Int) throws -> String {
    try file.detokenize(utterance.prefix(frame).map { $0.token }.filter { $0 != 0 }).trimmed
  }
}
