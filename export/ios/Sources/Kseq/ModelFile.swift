import Foundation

/// An open kseq file. Use it from one queue or actor, and not the main one.
public final class ModelFile {
  public let manifest: Manifest

  /// The error that made the CPU take over from the delegate, if there was one.
  public private(set) var delegateFailure: Error?

  private let openOnCpu: () throws -> Interpreter
  private var interpreter: Interpreter
  private var isDelegated: Bool

  /// Opens a file. If the `delegate` fails, now or later, the CPU takes over for good.
  /// The caller owns the delegate, and must not delete it while the file is open.
  public init(_ url: URL, threads: Int = 2, delegate: Delegate? = nil) throws {
    manifest = try Manifest.read(Data(contentsOf: url, options: .mappedIfSafe))
    let needed = "TensorFlow Lite \(manifest.minRuntime) or later"
    openOnCpu = {
      do {
        return try Interpreter(url, threads: threads, delegate: nil)
      } catch {
        throw KseqError("\(error.localizedDescription) The file needs \(needed).")
      }
    }
    var delegated: Interpreter?
    do {
      delegated = try delegate.map { try Interpreter(url, threads: threads, delegate: $0) }
    } catch {
      delegateFailure = error
    }
    isDelegated = delegated != nil
    interpreter = try delegated ?? openOnCpu()
  }

  /// Runs a signature, and throws if its status names a fault.
  /// Zeros fill up a short input, and stand in for one that is left out.
  public func run(_ signature: String, _ given: [String: Data]) throws -> Tensors {
    let sizes = try inputSizes(signature)
    for (name, data) in given {
      guard let size = sizes[name] else {
        throw KseqError("The signature \(signature) has no input \(name).")
      }
      guard data.count <= size else {
        throw KseqError("The input \(name) holds \(size / 4), not \(data.count / 4).")
      }
    }
    let outputs = try runStep(signature, given)
    // A forecast's status holds warnings, not faults.
    let status = outputs.first("status")
    guard status == 0 || manifest.task == "forecast" else { throw KseqError(status: status) }
    return outputs
  }

  /// Runs a signature on those arrays of a job's table that it asks for, whatever its status.
  func runStep(_ signature: String, _ table: [String: Data]) throws -> Tensors {
    var inputs: [String: Data] = [:]
    for (name, size) in try inputSizes(signature) {
      let data = table[name]?.prefix(size) ?? Data()
      inputs[name] = data + Data(count: size - data.count)
    }
    do {
      return try interpreter.run(signature, inputs)
    } catch {
      guard isDelegated else { throw error }
      // A signature keeps nothing but a cache, so a call that failed can simply be made again.
      interpreter = try openOnCpu()
      (isDelegated, delegateFailure) = (false, error)
      return try interpreter.run(signature, inputs)
    }
  }

  /// Returns the size in bytes of each input of a signature.
  func inputSizes(_ signature: String) throws -> [String: Int] {
    guard let sizes = interpreter.inputSizes[signature] else {
      throw KseqError("This \(manifest.task) file has no signature \(signature).")
    }
    return sizes
  }

  func expect(_ tasks: String...) throws -> ModelFile {
    if tasks.contains(manifest.task) { return self }
    throw KseqError("The file's task is \(manifest.task), not \(tasks.joined(separator: " or ")).")
  }
}
