import Foundation
import TensorFlowLiteC

/// A delegate of LiteRT's C API, such as the result of `TFLGpuDelegateCreate`.
public typealias Delegate = UnsafeMutablePointer<TfLiteDelegate>

/// Runs a file's signatures on LiteRT's C API, and owns what that allocates.
final class Interpreter {
  private var model: OpaquePointer?
  private var interpreter: OpaquePointer?
  private var runners: [String: OpaquePointer] = [:]

  /// The size in bytes of each input, by signature and name.
  private(set) var inputSizes: [String: [String: Int]] = [:]

  init(_ url: URL, threads: Int, delegate: Delegate?) throws {
    let options = TfLiteInterpreterOptionsCreate()
    defer { TfLiteInterpreterOptionsDelete(options) }
    TfLiteInterpreterOptionsSetNumThreads(options, Int32(threads))
    // XNNPACK is left to LiteRT, which applies it by default and goes on if it fails.
    // The failure of a delegate that is added here is fatal to this interpreter.
    if let delegate { TfLiteInterpreterOptionsAddDelegate(options, delegate) }
    model = TfLiteModelCreateFromFile(url.path)
    if model != nil { interpreter = TfLiteInterpreterCreate(model, options) }
    guard interpreter != nil else { throw KseqError("LiteRT cannot load the file.") }
    for index in 0..<TfLiteInterpreterGetSignatureCount(interpreter) {
      try prepare(String(cString: TfLiteInterpreterGetSignatureKey(interpreter, index)))
    }
  }

  deinit {
    for runner in runners.values { TfLiteSignatureRunnerDelete(runner) }
    TfLiteInterpreterDelete(interpreter)
    TfLiteModelDelete(model)
  }

  /// Each of the `inputs` must have its size in `inputSizes`.
  func run(_ signature: String, _ inputs: [String: Data]) throws -> Tensors {
    let runner = runners[signature]
    for (name, data) in inputs {
      let tensor = TfLiteSignatureRunnerGetInputTensor(runner, name)
      let status = data.withUnsafeBytes {
        TfLiteTensorCopyFromBuffer(tensor, $0.baseAddress, $0.count)
      }
      try check(status, "fill the inputs of \(signature)")
    }
    try check(TfLiteSignatureRunnerInvoke(runner), "run \(signature)")
    var outputs = Tensors()
    for index in 0..<Int32(TfLiteSignatureRunnerGetOutputCount(runner)) {
      let name = String(cString: TfLiteSignatureRunnerGetOutputName(runner, index))
      let tensor = TfLiteSignatureRunnerGetOutputTensor(runner, name)
      var data = Data(count: TfLiteTensorByteSize(tensor))
      let status = data.withUnsafeMutableBytes {
        TfLiteTensorCopyToBuffer(tensor, $0.baseAddress, $0.count)
      }
      try check(status, "read the outputs of \(signature)")
      outputs.data[name] = data
    }
    return outputs
  }

  private func prepare(_ signature: String) throws {
    guard let runner = TfLiteInterpreterGetSignatureRunner(interpreter, signature) else {
      throw KseqError("LiteRT cannot prepare \(signature).")
    }
    runners[signature] = runner
    try check(TfLiteSignatureRunnerAllocateTensors(runner), "prepare \(signature)")
    for index in 0..<Int32(TfLiteSignatureRunnerGetInputCount(runner)) {
      let name = String(cString: TfLiteSignatureRunnerGetInputName(runner, index))
      let tensor = TfLiteSignatureRunnerGetInputTensor(runner, name)
      inputSizes[signature, default: [:]][name] = TfLiteTensorByteSize(tensor)
    }
  }

  private func check(_ status: TfLiteStatus, _ action: String) throws {
    guard status == kTfLiteOk else { throw KseqError("LiteRT cannot \(action).") }
  }
}
