import Foundation

/// Recognises one source of sound, in constant memory.
/// The utterances that end do not depend on how the sound is cut into pieces.
public final class Listener {
  /// The utterance so far or, once it has `ended`, its final text.
  /// With the choice `phrases`, that is the accepted one, or is empty.
  public struct Heard: Codable, Sendable {
    public let text: String, ended: Bool, segments: [Segment]
  }

  /// Whether the model's length limit has cut the text of an utterance short.
  public private(set) var truncated = false

  /// The code of the language that Whisper was given, or has detected by now.
  public var language: String? {
    let (choice, number) = (table.plan.choices["language"], arrays.first("language"))
    let code = number > 0 ? choice?.values?[number - 1] : choice?.default
    return code == "auto" ? nil : code
  }

  private let rate: Int, isLive: Bool, report: (Heard) -> Void
  private var table: Table
  private var window: [Float] = [], consumed = 0  // The window is the sound after what is consumed.
  private var output = "", faults: [Job.Pass] = []  // These are of the current call.
  private var arrays: Tensors { table.arrays }

  /// Sound that is not live gets the results of `transcribe`, none of which is partial.
  public init(
    _ file: ModelFile, rate: Int, choices: [String: String] = [:], isLive: Bool = true,
    onHeard: @escaping (Heard) -> Void
  ) throws {
    let file = try file.expect("speech_ctc", "speech_attention", "speech_enrolled", "whisper")
    table = try Table(file, input: "sound", choices: choices)
    guard rate == file.manifest.sampleRate else {
      let needed = file.manifest.sampleRate ?? 0
      throw KseqError("The model hears \(needed) samples a second, not \(rate).")
    }
    (self.rate, self.isLive, report) = (rate, isLive, onHeard)
    // A pass that is not full tells the file that the sound is live.
    if isLive { try runPass(isFinal: false) }
  }

  /// Listens to live sound, and reports only each text and whether it has ended.
  public convenience init(
    _ file: ModelFile, rate: Int, report: @escaping (_ text: String, _ ended: Bool) -> Void
  ) throws {
    try self.init(file, rate: rate, onHeard: { report($0.text, $0.ended) })
  }

  /// Hears more mono 16-bit PCM.
  public func push(_ pcm: [Int16]) throws { try push(samples: pcm.map(Self.sample)) }

  /// Hears more mono samples, which lie from -1 to 1.
  public func push(samples: [Float]) throws {
    if arrays.first("done") == 1 { throw KseqError("This listener has finished. Start another.") }
    try hear(samples, isFinal: false)
  }

  /// Ends the sound, and reports the last utterances.
  public func finish() throws { try hear([], isFinal: true) }

  static func sample(_ pcm: Int16) -> Float { Float(pcm) / 32768 }

  /// Returns what the sound adds to the answer. It throws for a fault only when all is heard.
  @discardableResult
  func hear(_ sound: some Collection<Float>, isFinal: Bool) throws -> String {
    (output, faults) = ("", [])
    var rest = sound[...]
    while !rest.isEmpty {
      while window.count == table.capacity { try runPass(isFinal: false) }
      let room = table.capacity - window.count
      window += rest.prefix(room)
      rest = rest.dropFirst(room)
    }
    while isFinal, arrays.first("done") == 0 { try runPass(isFinal: true) }
    while isLive, !window.isEmpty, try runPass(isFinal: false) > 0 {}
    if faults.allSatisfy({ $0.fault == Table.cutShort }) { return output }
    throw FaultError(partialAnswer: output, faults: faults)
  }

  /// Returns how many samples the pass consumed.
  @discardableResult
  private func runPass(isFinal: Bool) throws -> Int {
    try table.runPass(pack(window), isFinal: isFinal)
    let (used, text) = (arrays.first("consumed"), String(decoding: table.output, as: UTF8.self))
    if arrays.first("fault") != 0 {
      let times = String(format: "%.2f s to %.2f s", seconds(0), seconds(used))
      faults.append(table.describe(source: times, outputs: Tensors()))  // Too large to keep.
    }
    truncated = truncated || arrays.first("fault") == Table.cutShort
    output += text
    var segments = readSegments()
    window.removeFirst(used)
    consumed += used

    if arrays.first("partial") == 1 {
      let soFar = segments.map(\.text).joined(separator: " ")
      if isLive { report(Heard(text: soFar, ended: false, segments: segments)) }
    } else if !segments.isEmpty {
      if arrays.first("matched") == 1 {
        segments[segments.count - 1].match = Segment.Match(
          phrase: text.isEmpty ? nil : text.trimmed, confidence: arrays.floats("confidence")[0])
      }
      report(Heard(text: text.trimmed, ended: true, segments: segments))
    }
    return used
  }

  private func readSegments() -> [Segment] {
    let words = spans("words", count: "word_count")
    return spans("segments", count: "segment_count").map { bytes, whole in
      let inside = words.filter { bytes.contains($0.bytes.lowerBound) }.map(\.timed)
      return Segment(text: whole.text, start: whole.start, end: whole.end, words: inside)
    }
  }

  private func spans(_ name: String, count: String) -> [(bytes: Range<Int>, timed: Segment.Word)] {
    guard arrays.first(count) > 0 else { return [] }
    let numbers = arrays.ints(name).prefix(4 * arrays.first(count)).map(Int.init)
    return stride(from: 0, to: numbers.count, by: 4).map { at in
      let bytes = numbers[at]..<numbers[at + 1]
      let (start, end) = (seconds(numbers[at + 2]), seconds(numbers[at + 3]))
      return (bytes, Segment.Word(text: arrays.text("text", bytes), start: start, end: end))
    }
  }

  private func seconds(_ sample: Int) -> Double { Double(consumed + sample) / Double(rate) }
}
