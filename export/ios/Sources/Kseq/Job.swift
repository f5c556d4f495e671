import Foundation

/// Answers a text by the protocol of FORMAT.md, one pass at a time. To stop, run no more.
public final class Job {
  /// A pass answers a `source`. If its `fault` is not 0, the `message` explains it.
  public struct Pass: Sendable {
    public let source: String, fault: Int, message: String, outputs: Tensors
  }

  /// The answer so far.
  public var answer: String { String(decoding: output, as: UTF8.self) }

  private let file: ModelFile, plan: Manifest.JobProtocol
  private var rest: ArraySlice<UInt8>, output: [UInt8] = [], table = Tensors()

  public init(_ file: ModelFile, _ text: String, choices: [String: String] = [:]) throws {
    guard let plan = file.manifest.protocol, plan.input == "text" else {
      throw KseqError(
        "This file has no protocol for text. Run `kseq export` on its .keras file again.")
    }
    (self.file, self.plan) = (file, plan)
    rest = ArraySlice(text.precomposedStringWithCanonicalMapping.utf8)
    for (name, value) in choices {
      let values = plan.choices[name]?.values ?? []
      guard let index = values.firstIndex(of: value) else {
        throw KseqError("The \(name) must be in \(values), not \(value).")
      }
      table.data[name] = pack(index + 1)
    }
  }

  /// Runs one pass, or returns nil if the job is done. Its outputs are those of the steps it ran.
  public func next() throws -> Pass? {
    guard table.first("done") == 0 else { return nil }
    let window = try rest.prefix(file.inputSizes(plan.steps[0])["input", default: 0] / 4)
    table.data["input"] = pack(window.map { Int32($0) })
    table.data["input_length"] = pack(window.count)
    table.data["final"] = pack(window.count == rest.count ? 1 : 0)
    let outputs = try runSteps()
    output += table.bytes("output", length: "output_length")
    let source = String(decoding: rest.prefix(table.first("consumed")), as: UTF8.self)
    rest = rest.dropFirst(table.first("consumed"))
    let fault = table.first("fault")
    return Pass(source: source, fault: fault, message: plan.faults[fault], outputs: outputs)
  }

  /// Runs the remaining passes, and then throws if any had a fault but the tolerated one.
  func finish(tolerating tolerated: Int = 0) throws -> [Pass] {
    var passes: [Pass] = []
    while let pass = try next() { passes.append(pass) }
    let faults = passes.filter { $0.fault != 0 }
    if faults.allSatisfy({ $0.fault == tolerated }) { return passes }
    throw FaultError(partialAnswer: answer, faults: faults)
  }

  private func runSteps() throws -> Tensors {
    var (outputs, step, last) = (Tensors(), 0, plan.steps.count - 1)
    while true {
      let result = try file.runStep(plan.steps[step], table.data)
      table.data.merge(result.data) { $1 }
      outputs.data.merge(result.data) { $1 }
      if step == last { return outputs }
      let next = result.data["next"] == nil ? step + 1 : result.first("next")
      step = result.first("status") == 0 ? next : last
    }
  }
}

/// Some stretches of a text had `faults`. The rest is in the `partialAnswer`.
public struct FaultError: LocalizedError {
  public let partialAnswer: String, faults: [Job.Pass]
  public var errorDescription: String? { faults.first?.message }
}
