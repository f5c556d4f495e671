/// An utterance, or a stretch of a long one. Times are seconds from the start of the sound.
public struct Segment: Codable, Sendable {
  public struct Word: Codable, Sendable { public let text: String, start, end: Double }

  /// The accepted `phrase`, if any, and the probability of the likeliest one.
  public struct Match: Codable, Sendable { public let phrase: String?, confidence: Float }

  public let text: String, start, end: Double
  /// There are none if the model cannot time its words.
  public let words: [Word]
  /// It is nil unless the choice `phrases` was given.
  public internal(set) var match: Match?
}
