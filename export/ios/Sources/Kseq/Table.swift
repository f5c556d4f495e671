import Foundation

/// The arrays of one job, on which it runs the passes of FORMAT.md. It knows no task.
struct Table {
  /// This fault leaves an answer, so it is reported as a flag, and is not thrown.
  static let cutShort = 3

  let plan: Manifest.JobProtocol
  let capacity: Int  // The most elements that a pass takes.
  private let file: ModelFile
  private(set) var arrays = Tensors()

  var output: [UInt8] { arrays.bytes("output", 0..<arrays.first("output_length")) }

  init(_ file: ModelFile, input: String, choices: [String: String]) throws {
    guard let plan = file.manifest.protocol, plan.input == input else {
      throw KseqError(
        "This file has no protocol for \(input). Run `kseq export` on its .keras file again.")
    }
    (self.file, self.plan) = (file, plan)
    capacity = try file.inputSizes(plan.steps[0])["input", default: 0] / 4
    for (name, value) in choices { try choose(name, value) }
  }

  /// Returns the bytes of a text as a file takes them, one in each element.
  static func encode(_ text: String) -> [Int32] {
    text.precomposedStringWithCanonicalMapping.utf8.map { Int32($0) }
  }

  /// Runs one pass, and returns the outputs of its steps.
  @discardableResult
  mutating func runPass(_ input: Data, isFinal: Bool) throws -> Tensors {
    put("input", input)
    arrays.data["final"] = pack(isFinal ? 1 : 0)
    var (outputs, step, last) = (Tensors(), 0, plan.steps.count - 1)
    while true {
      let result = try file.runStep(plan.steps[step], arrays.data)
      arrays.data.merge(result.data) { $1 }
      outputs.data.merge(result.data) { $1 }
      if step == last { return outputs }
      let next = result.data["next"] == nil ? step + 1 : result.first("next")
      step = result.first("status") == 0 ? next : last
    }
  }

  /// Describes the pass that has just run.
  func describe(source: String, outputs: Tensors) -> Job.Pass {
    let fault = arrays.first("fault")
    return Job.Pass(source: source, fault: fault, message: plan.faults[fault], outputs: outputs)
  }

  private mutating func choose(_ name: String, _ value: String) throws {
    switch plan.choices[name]?.kind {
    case "text": put(name, pack(Self.encode(value)))
    case "number":
      guard let number = Float(value), number.isFinite else {
        throw KseqError("The \(name) must be a number, not \(value).")
      }
      put(name, pack([number]))
    default:
      let values = plan.choices[name]?.values ?? []
      guard let index = values.firstIndex(of: value) else {
        throw KseqError("The \(name) must be in \(values), not \(value).")
      }
      arrays.data[name] = pack(index + 1)
    }
  }

  mutating func put(_ name: String, _ values: Data) {
    arrays.data[name] = values
    arrays.data["\(name)_length"] = pack(values.count / 4)
  }
}
