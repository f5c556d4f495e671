import Foundation

/// Answers a text by the protocol of FORMAT.md, one pass at a time. To stop, run no more.
public final class Job {
  /// A pass answers a `source`, which for sound is a range of times.
  /// If its `fault` is not 0, the `message` explains it.
  public struct Pass: Sendable {
    public let source: String, fault: Int, message: String, outputs: Tensors
  }

  /// The answer so far.
  public var answer: String { String(decoding: output, as: UTF8.self) }

  private var table: Table, rest: ArraySlice<Int32>, output: [UInt8] = []
  private let conversation: Conversation?

  /// In a `conversation`, the job starts from its memory, and keeps that up to date.
  public init(
    _ file: ModelFile, _ text: String, choices: [String: String] = [:],
    in conversation: Conversation? = nil
  ) throws {
    self.conversation = conversation
    table = try Table(file, input: "text", choices: choices)
    rest = ArraySlice(Table.encode(text))
    if let conversation { table.put("memory", conversation.memory) }
  }

  /// Runs one pass, or returns nil if the job is done. Its outputs are those of the steps it ran.
  public func next() throws -> Pass? {
    guard table.arrays.first("done") == 0 else { return nil }
    let window = Array(rest.prefix(table.capacity))
    let outputs = try table.runPass(pack(window), isFinal: window.count == rest.count)
    output += table.output
    conversation?.update(table.arrays)
    let consumed = table.arrays.first("consumed")
    rest = rest.dropFirst(consumed)
    return table.describe(source: table.arrays.text("input", 0..<consumed), outputs: outputs)
  }

  /// Runs the remaining passes, and then throws if any had a fault but the tolerated one.
  /// `onPartial` gets the answer so far after each.
  func finish(tolerating tolerated: Int = 0, _ onPartial: (String) -> Void = { _ in }) throws
    -> [Pass]
  {
    var passes: [Pass] = []
    while let pass = try next() {
      passes.append(pass)
      onPartial(answer)
    }
    let faults = passes.filter { $0.fault != 0 }
    if faults.allSatisfy({ $0.fault == tolerated }) { return passes }
    throw FaultError(partialAnswer: answer, faults: faults)
  }

  /// Does the same for a job that writes text, which may be cut short.
  func finishAnswer(_ onPartial: (String) -> Void = { _ in }) throws -> Answer {
    let results = try finish(tolerating: Table.cutShort, onPartial).map(\.outputs)
    let flags = results.map { $0.ints("truncated").dropFirst($0.first("rank")).first }
    return Answer(text: answer, truncated: flags.contains(1))
  }
}

/// Some stretches of the input had `faults`. The rest is in the `partialAnswer`.
public struct FaultError: LocalizedError {
  public let partialAnswer: String, faults: [Job.Pass]
  public var errorDescription: String? { faults.first?.message }
}
