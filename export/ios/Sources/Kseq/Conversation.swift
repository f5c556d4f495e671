import Foundation

/// A conversation with a Transformer language model, which reads each message only once.
/// If the context is full, the oldest exchanges are forgotten. An opening system message stays.
public final class Conversation {
  public typealias Suggestion = (text: String, confidence: Float)

  /// All that the file needs to go on. Store it, and set it again, to resume the conversation.
  public var memory = Data()

  /// The number of exchanges that no longer fit in the context.
  public private(set) var forgotten = 0

  private let file: ModelFile, choices: [String: String]

  /// Takes `choices` such as a `seed`, for a file whose search samples.
  public init(_ file: ModelFile, choices: [String: String] = [:]) throws {
    (self.file, self.choices) = (try file.expect("lm"), choices)
  }

  /// Returns the answer to the user's message. `onPartial` gets the answer so far.
  public func send(_ message: String, onPartial: (String) -> Void = { _ in }) throws -> Answer {
    try start(message).finishAnswer(onPartial)
  }

  /// Returns the job that answers the user's message. If you stop it, the part so far is kept.
  public func start(_ message: String) throws -> Job { try job(message, ["answer": "chat"]) }

  /// Adds text with no answer. Its role is "system", "user", "assistant", or a keyboard's "line".
  public func add(_ role: String, _ text: String) throws {
    _ = try job(text, ["role": role]).finish()
  }

  /// Returns whole words that complete the last one of `typed`, or that follow it.
  public func suggest(_ typed: String, results: Int = 3) throws -> [Suggestion] {
    try best(job(typed, ["answer": "words", "results": "\(results)"]))
  }

  /// Returns those of `replies` that best follow the last message.
  public func choose(_ replies: [String], results: Int = 3) throws -> [Suggestion] {
    let lines = replies.map { $0.split(whereSeparator: \.isWhitespace).joined(separator: " ") }
    let list = lines.joined(separator: "\n")
    return try best(job("", ["answer": "replies", "replies": list, "results": "\(results)"]))
  }

  /// Takes what a job's table holds of the conversation.
  func update(_ table: Tensors) {
    memory = table.data["memory"] ?? memory
    if table.data["forgotten"] != nil { forgotten = table.first("forgotten") }
  }

  private func job(_ text: String, _ own: [String: String]) throws -> Job {
    try Job(file, text, choices: choices.merging(own) { $1 }, in: self)
  }

  private func best(_ job: Job) throws -> [Suggestion] {
    let confidences = try job.finish()[0].outputs.floats("confidence")
    return zip(job.answer.split(separator: "\n"), confidences).map { (String($0), $1) }
  }
}
