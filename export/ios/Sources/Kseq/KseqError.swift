import Foundation

/// A file or an input that cannot be used.
public struct KseqError: LocalizedError {
  public let errorDescription: String?

  init(_ message: String) { errorDescription = message }

  init(status: Int) {
    let faults = [
      1: "A length is outside its buffer.", 2: "An id or a number is out of range.",
      3: "The text is not valid UTF-8.", 4: "The text is longer than the model reads. Split it.",
    ]
    self.init(faults[status] ?? "The model gave the status \(status).")
  }
}
