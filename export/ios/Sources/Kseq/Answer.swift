/// What a model wrote. If it is `truncated`, it hit the length limit and may be incomplete.
public struct Answer {
  public var text = ""
  public var truncated = false
  /// A transcript's parts, with their times.
  public var segments: [Segment] = []
  /// The code of the language that Whisper was given or detected.
  public var language: String?
}
