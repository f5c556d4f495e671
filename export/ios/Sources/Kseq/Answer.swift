/// What a model wrote. If it is `truncated`, it hit the length limit and may be incomplete.
public struct Answer {
  public var text = ""
  public var truncated = false
}
