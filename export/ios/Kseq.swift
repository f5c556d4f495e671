// Runs a kseq file on LiteRT: text, table rows or 16-bit PCM in, and the answer out.
// FORMAT.md defines the file. This listing has been parsed, but never compiled or run.

import CryptoKit
import Foundation
import TensorFlowLite

/// A file or an input that cannot be used.
struct KseqError: LocalizedError {
  let errorDescription: String?
  init(_ message: String) { errorDescription = message }

  init(status: Int) {
    let faults = [
      1: "A length is outside its buffer.", 2: "An id or a number is out of range.",
      3: "The text is not valid UTF-8.", 4: "The text is longer than the model reads. Split it.",
    ]
    self.init(faults[status] ?? "The model gave the status \(status).")
  }
}

// MARK: - The file

/// What a file says of itself. Each task has some of the optional parts.
struct Manifest: Decodable {
  struct Codec: Decodable {
    let copyWordless: Bool?, splitSentences: Bool?
    let sourcePrefix: String?, translationPrefixes: [String]?
  }
  struct Framing: Decodable { let frameSamples, chunkFrames, delayFrames, maxFrames: Int }
  struct WhisperIds: Decodable {
    let start, transcribe, noStamps: Int32
    let languages: [String: Int32]
  }

  let task: String
  let codec: Codec?, replies: [String]?
  let schema: Schema?, levels: [Double]?
  let sampleRate: Int?, framing: Framing?, maxSamples: Int?, ids: WhisperIds?, language: String?

  /// Checks that `file` is whole, as a damaged graph could crash LiteRT.
  static func read(_ file: Data) throws -> Manifest {
    struct Version: Decodable { let format: Int }
    guard file.count > 40, file[4..<8].elementsEqual("TFL3".utf8) else {
      throw KseqError("This is not a .tflite file. Make one with `kseq export`.")
    }
    guard SHA256.hash(data: file.dropLast(32)).elementsEqual(file.suffix(32)),
      let json = try metadata("kseq", in: file)
    else { throw KseqError("The file is damaged, or was not written by `kseq export`.") }
    let decoder = JSONDecoder()
    decoder.keyDecodingStrategy = .convertFromSnakeCase
    let format = try decoder.decode(Version.self, from: json).format
    guard format <= 2 else {
      throw KseqError("The file has format \(format); this host reads up to 2.")
    }
    return try decoder.decode(Manifest.self, from: json)
  }

  /// LiteRT's API cannot read metadata, so this walks the flatbuffer.
  private static func metadata(_ name: String, in file: Data) throws -> Data? {
    func bytes(_ start: Int, _ count: Int) throws -> Data {
      guard start >= 0, count >= 0, start + count <= file.count else {
        throw KseqError("The file is damaged.")
      }
      return file.subdata(in: start..<start + count)
    }
    func int(_ at: Int) throws -> Int { try Int(unpack(bytes(at, 4), as: Int32.self)[0]) }
    func short(_ at: Int) throws -> Int { try Int(unpack(bytes(at, 2), as: UInt16.self)[0]) }
    func follow(_ at: Int) throws -> Int { try at + int(at) }
    func field(_ table: Int, _ number: Int) throws -> Int {
      try table + short(table - int(table) + 4 + 2 * number)
    }
    func content(_ table: Int) throws -> Data {  // An entry's name, or a buffer's data.
      let vector = try follow(field(table, 0))
      return try bytes(vector + 4, int(vector))
    }

    let model = try follow(0)
    let buffers = try follow(field(model, 4))
    let entries = try follow(field(model, 6))
    for index in try stride(from: 0, to: int(entries), by: 1) {
      let entry = try follow(entries + 4 + 4 * index)
      if try content(entry).elementsEqual(name.utf8) {
        return try content(follow(buffers + 4 + 4 * int(field(entry, 1))))
      }
    }
    return nil
  }
}

func pack(_ values: [Int32]) -> Data { values.withUnsafeBytes { Data($0) } }
func pack(_ values: [Float]) -> Data { values.withUnsafeBytes { Data($0) } }
func pack(_ value: Int) -> Data { pack([Int32(clamping: value)]) }

private func unpack<Value>(_ data: Data, as type: Value.Type) -> [Value] {
  data.withUnsafeBytes { (raw: UnsafeRawBufferPointer) in
    stride(from: 0, to: raw.count, by: MemoryLayout<Value>.stride).map {
      raw.loadUnaligned(fromByteOffset: $0, as: type)
    }
  }
}

/// A signature's outputs, by name. Each is flat, row after row.
struct Tensors {
  var data: [String: Data] = [:]
  func ints(_ name: String) -> [Int32] { unpack(data[name] ?? Data(), as: Int32.self) }
  func floats(_ name: String) -> [Float] { unpack(data[name] ?? Data(), as: Float.self) }
  /// The only value or, after a search, that of the best result.
  func first(_ name: String) -> Int { Int(ints(name).first ?? 0) }
}

/// An open kseq file. Use it from one queue or actor, and not the main one.
final class ModelFile {
  let manifest: Manifest
  private var runners: [String: SignatureRunner] = [:]

  init(_ url: URL, threads: Int = 2) throws {
    manifest = try Manifest.read(Data(contentsOf: url, options: .mappedIfSafe))
    var options = Interpreter.Options()
    options.threadCount = threads
    options.isXNNPackEnabled = true
    let interpreter = try Interpreter(modelPath: url.path, options: options)
    for key in interpreter.signatureKeys {
      runners[key] = try interpreter.signatureRunner(with: key)
    }
  }

  /// Zeros fill up a short input, and stand in for one that is left out.
  func run(_ signature: String, _ given: [String: Data]) throws -> Tensors {
    guard let runner = runners[signature] else {
      throw KseqError("This \(manifest.task) file has no signature \(signature).")
    }
    var inputs: [String: Data] = [:]
    for name in runner.inputs {
      let data = given[name] ?? Data()
      let spare = try runner.input(named: name).data.count - data.count
      guard spare >= 0 else { throw KseqError(status: name == "bytes" ? 4 : 1) }
      inputs[name] = data + Data(count: spare)
    }
    try runner.invoke(with: inputs)
    var outputs = Tensors()
    for name in runner.outputs { outputs.data[name] = try runner.output(named: name).data }
    // A forecast's status holds warnings, not faults.
    let status = outputs.first("status")
    guard status == 0 || manifest.task == "forecast" else { throw KseqError(status: status) }
    return outputs
  }
}

// MARK: - Text

/// What a model wrote. If it is `truncated`, it hit the length limit and may be incomplete.
struct Answer {
  var text = ""
  var truncated = false
}

extension ModelFile {
  /// A translation, a summary, or a language model's continuation.
  func generate(_ source: String) throws -> Answer {
    if manifest.codec?.copyWordless == true, !source.trimmed.isEmpty, !source.hasWords {
      return Answer(text: source)
    }
    let answers = try parts(of: source.trimmed).compactMap(tokenize).map {
      try best(run("generate", $0))
    }
    let text = answers.map(\.text).joined(separator: " ")
    return Answer(text: text, truncated: answers.contains { $0.truncated })
  }

  /// Best first; none for a blank message.
  func replies(to message: String) throws -> [(text: String, confidence: Float)] {
    guard let tokens = try tokenize(message) else { return [] }
    let ranked = try run("reply", tokens)
    let listed = manifest.replies ?? []
    return zip(ranked.ints("index"), ranked.floats("confidence")).map {
      (text: listed[Int($0)], confidence: $1)
    }
  }

  /// The inputs of the model's own signature, or nil for blank text.
  private func tokenize(_ text: String) throws -> [String: Data]? {
    let bytes = text.precomposedStringWithCanonicalMapping.utf8.map { Int32($0) }
    let tokens = try run("tokenize", ["bytes": pack(bytes), "length": pack(bytes.count)])
    return tokens.first("length") > 0 ? tokens.data : nil
  }

  /// Broken bytes become U+FFFD.
  fileprivate func detokenize(_ tokens: [Int32]) throws -> String {
    let spelt = try run("detokenize", ["tokens": pack(tokens), "length": pack(tokens.count)])
    let bytes = spelt.ints("bytes").prefix(spelt.first("length")).map { UInt8($0) }
    return String(decoding: bytes, as: UTF8.self)
  }

  fileprivate func bestText(_ found: Tensors) throws -> String {
    try detokenize(Array(found.ints("tokens").prefix(found.first("length"))))
  }

  private func best(_ found: Tensors) throws -> Answer {
    guard found.first("count") > 0 else { throw KseqError("The constraints leave no output.") }
    return try Answer(text: bestText(found), truncated: found.first("truncated") == 1)
  }

  /// A model that learnt from single sentences would drop all but the first of a paragraph.
  private func parts(of source: String) -> [String] {
    let known = manifest.codec?.translationPrefixes ?? []
    func opening(of text: String) -> String? {
      known.first { text.lowercased().hasPrefix($0.lowercased()) }
    }
    let prefix = opening(of: source)
    let translates = (prefix ?? opening(of: manifest.codec?.sourcePrefix ?? "")) != nil
    guard manifest.codec?.splitSentences ?? translates else { return [source] }
    let text = String(source.dropFirst(prefix?.count ?? 0))
    var sentences: [String] = []
    text.enumerateSubstrings(in: text.startIndex..., options: .bySentences) { one, _, _, _ in
      guard let one = one else { return }
      // Alone, a piece with no word would be answered with invented ones.
      if let last = sentences.last, !(last.hasWords && one.hasWords) {
        sentences[sentences.count - 1] += one
      } else {
        sentences.append(one)
      }
    }
    return sentences.map { $0.trimmed }.filter { !$0.isEmpty }.map { "\(prefix ?? "") \($0)" }
  }
}

extension String {
  fileprivate var trimmed: String { trimmingCharacters(in: .whitespacesAndNewlines) }
  fileprivate var hasWords: Bool { contains { $0.isLetter || $0.isNumber } }
}

// MARK: - Forecasts

struct Schema: Decodable {
  struct Columns: Decodable { let time, target, id: [String] }
  let context, horizon: Int
  let frequency: Frequency, columns: Columns, covariates: [Column], absent: String
}

/// What a file lists in place of an id or a rare category.
private func hashed(_ text: String) -> String {
  var crc = UInt32.max
  for byte in text.precomposedStringWithCanonicalMapping.uppercased().lowercased().utf8 {
    crc ^= UInt32(byte)
    for _ in 0..<8 { crc = (crc >> 1) ^ (crc & 1 == 1 ? 0xEDB8_8320 : 0) }
  }
  return String(format: "crc32:%08x", ~crc)
}

/// The target or a covariate. One of numbers has no `categories`.
struct Column: Decodable {
  let name: String, role: String, categories: [String]?

  /// As the model takes it: nil if it is missing, and 0 for a new category.
  func value(in row: [String: String]) throws -> Float? {
    let text = (row[name] ?? "").trimmed.replacingOccurrences(of: "\u{A0}", with: " ")
    let folded = text.folding(options: .caseInsensitive, locale: nil)
    let cell = ["true": "1", "false": "0"][folded] ?? folded
    if let place = categories?.firstIndex(of: cell) { return Float(place + 1) }
    if cell.isEmpty { return nil }
    if let categories { return Float((categories.firstIndex(of: hashed(cell)) ?? -1) + 1) }
    guard let number = Float(cell), abs(number) <= 1e30 else {
      throw KseqError("In \(name), \"\(cell)\" is not a number such as -1234.5.")
    }
    return number
  }
}

/// The step between rows. A time is in seconds since 1970 on the wall clock, or a step's number.
struct Frequency: Decodable {
  let unit: String, count: Int

  static let day = 86_400
  private static let monday = 4  // The first of 1970, in days.
  private static let clock = ISO8601DateFormatter()  // In UTC, whose clocks never change.
  private static let calendar: Calendar = {
    var calendar = Calendar(identifier: .gregorian)
    calendar.timeZone = TimeZone(secondsFromGMT: 0)!
    return calendar
  }()

  /// Takes ISO 8601 alone, as 03/04/2025 has two meanings.
  func parse(_ cell: String) throws -> Int {
    if unit == "step", let number = Int32(cell) { return Int(number) }
    let iso = cell.replacingOccurrences(of: " ", with: "T")
    let full = iso + ([10: "T00:00:00Z", 16: ":00Z"][iso.count] ?? "Z")
    guard unit != "step", let date = Self.clock.date(from: full),
      Self.clock.string(from: date) == full
    else { throw KseqError("\"\(cell)\" is not a time such as 2025-03-31 14:00, or a step.") }
    return Int(date.timeIntervalSince1970)
  }

  func spell(_ time: Int) -> String {
    unit == "step" ? String(time) : String(Self.clock.string(from: Self.date(time)).dropLast())
  }

  /// How many steps `time` is after `first`. Refuses one that lies between two.
  func steps(from first: Int, to time: Int) throws -> Int {
    let units = try position(time) - position(first)
    guard units % count == 0 else { throw outOfStep(time) }
    return units / count
  }

  /// The end of a month leads to the ends of months.
  func time(_ steps: Int, after first: Int) throws -> Int {
    switch unit {
    case "month":
      let atEnd = Self.calendar.component(.day, from: Self.date(first + Self.day)) == 1
      let shift = atEnd ? Self.day : 0
      let start = Self.date(first + shift)
      let later = Self.calendar.date(byAdding: .month, value: steps * count, to: start)!
      return Int(later.timeIntervalSince1970) - shift
    case "business day":
      let (weeks, weekday) = try floorDivide(position(first) + steps * count, 5)
      return (Self.monday + 7 * weeks + weekday) * Self.day + floorDivide(first, Self.day).rest
    default:
      return first + steps * count
    }
  }

  /// A time, counted in the unit.
  private func position(_ time: Int) throws -> Int {
    switch unit {
    case "month":
      let date = Self.date(time)
      return 12 * Self.calendar.component(.year, from: date)
        + Self.calendar.component(.month, from: date)
    case "business day":
      let (weeks, weekday) = floorDivide(floorDivide(time, Self.day).whole - Self.monday, 7)
      guard weekday < 5 else { throw outOfStep(time) }
      return 5 * weeks + weekday
    default:
      return time
    }
  }

  private func outOfStep(_ time: Int) -> KseqError {
    KseqError("\(spell(time)) is out of step: there is a row every \(count) \(unit)(s).")
  }

  private static func date(_ time: Int) -> Date { Date(timeIntervalSince1970: Double(time)) }
}

private func floorDivide(_ number: Int, _ divisor: Int) -> (whole: Int, rest: Int) {
  let rest = (number % divisor + divisor) % divisor
  return ((number - rest) / divisor, rest)
}

/// One series' rows, laid on the model's grid of steps. Step 0 is the earliest row's.
private struct Series {
  let columns: [Column]
  let firstTime: Int
  private(set) var steps: [Int: [Float?]] = [:]
  private(set) var origin = 0  // The step after the last reading.
  private var statics: [Int: Float] = [:]
  private let absentIsZero: Bool

  init(_ rows: [[String: String]], _ schema: Schema) throws {
    let names = schema.columns
    guard names.time.count == 1, names.target.count == 1 else {
      throw KseqError("This host takes one column of times, and one target.")
    }
    for id in names.id where Set(rows.map { $0[id] }).count > 1 {
      throw KseqError("The rows differ in \(id). Give one series at a time.")
    }
    columns = [Column(name: names.target[0], role: "target", categories: nil)] + schema.covariates
    for column in columns where rows.allSatisfy({ $0[column.name] == nil }) {
      throw KseqError("The table has no column \(column.name).")
    }
    let times = try rows.map { try schema.frequency.parse(($0[names.time[0]] ?? "").trimmed) }
    firstTime = times.min() ?? 0
    absentIsZero = schema.absent == "zero"

    for (row, time) in zip(rows, times) {
      let step = try schema.frequency.steps(from: firstTime, to: time)
      let values = try columns.map { try $0.value(in: row) }
      guard steps.updateValue(values, forKey: step) == nil else {
        throw KseqError("There are two rows for \(schema.frequency.spell(time)).")
      }
      if values[0] != nil { origin = max(origin, step + 1) }
      for (place, column) in columns.enumerated() where column.role == "static" {
        guard let value = values[place] else { continue }
        if let other = statics.updateValue(value, forKey: place), other != value {
          throw KseqError("The column \(column.name) is static, but its cells differ.")
        }
      }
    }
    // Weekly rows fit a daily grid too, but mean something else.
    let taken = Set(steps.keys)
    if !absentIsZero, taken.count > 10, !taken.contains(where: { taken.contains($0 + 1) }) {
      throw KseqError("The rows are further apart than the model's step.")
    }
  }

  func value(_ step: Int, _ column: Int) -> Float? {
    if let fixed = statics[column] { return fixed }
    if let row = steps[step] { return row[column] }
    return absentIsZero && column == 0 && (0..<origin).contains(step) ? 0 : nil
  }
}

struct Forecast {
  /// Each has its time on the wall clock, and quantiles at the manifest's `levels`.
  var steps: [(time: String, quantiles: [Float], mean: Float)] = []
  /// The sum of 1 if the model has no holidays for these days, and 2 if it saw no reading.
  let warnings: Int
}

extension ModelFile {
  /// Forecasts one series from its rows, as a CSV file has them. Rows after the last reading give
  /// the known columns, and each gets a forecast. With no such rows, the whole horizon does.
  func forecast(_ rows: [[String: String]]) throws -> Forecast {
    guard let schema = manifest.schema else { throw KseqError("This is not a forecaster.") }
    let series = try Series(rows, schema)
    let horizon = series.origin..<series.origin + schema.horizon
    let future = series.steps.keys.filter { $0 >= series.origin }.sorted()
    guard future.allSatisfy({ horizon.contains($0) }) else {
      throw KseqError("The rows go on past the horizon of \(schema.horizon) steps.")
    }
    let wanted = future.isEmpty ? Array(horizon) : future
    for (place, column) in series.columns.enumerated() where column.role == "known" {
      guard wanted.allSatisfy({ series.value($0, place) != nil }) else {
        throw KseqError("Give future rows, each with \(column.name) and no target.")
      }
    }

    let window = series.origin - schema.context..<horizon.upperBound
    let cells: [Float?] = window.flatMap { step in
      series.columns.indices.map { series.value(step, $0) }
    }
    let frequency = schema.frequency
    let walls = try window.map { step -> (whole: Int, rest: Int) in
      let time = try frequency.time(step, after: series.firstTime)
      return floorDivide(frequency.unit == "step" ? 0 : time, Frequency.day)
    }
    let values: [Float] = cells.map { $0 ?? 0 }
    let observed: [Int32] = cells.map { $0 == nil ? 0 : 1 }
    let found = try run(
      "forecast",
      [
        "values": pack(values), "observed": pack(observed),
        "day": pack(walls.map { Int32($0.whole) }), "second": pack(walls.map { Int32($0.rest) }),
      ])

    let (quantiles, means) = (found.floats("quantiles"), found.floats("mean"))
    let width = quantiles.count / schema.horizon
    var forecast = Forecast(warnings: found.first("status"))
    for step in wanted {
      let lead = step - series.origin
      let time = try frequency.spell(frequency.time(step, after: series.firstTime))
      let own = Array(quantiles[lead * width..<(lead + 1) * width])
      forecast.steps.append((time: time, quantiles: own, mean: means[lead]))
    }
    return forecast
  }
}

// MARK: - Speech

/// Whether the power is within 70 dB of full scale. Models write words for silence.
private func isAudible(_ samples: ArraySlice<Float>) -> Bool {
  let mean = samples.reduce(0, +) / Float(samples.count)
  let energy: Float = samples.reduce(0) { $0 + ($1 - mean) * ($1 - mean) }
  return energy / Float(samples.count) >= 1e-7
}

extension ModelFile {
  /// Writes down a clip of mono PCM, with Whisper or with an attention recogniser.
  func transcribe(_ pcm: [Int16], rate: Int) throws -> Answer {
    try check(rate: rate)
    let audio = pcm.map { Float($0) / 32768 }
    if let most = manifest.maxSamples, audio.count > most {
      throw KseqError("The clip is over the model's \(most / rate) s. Cut it at a pause.")
    }
    let frames = stride(from: 0, to: audio.count, by: rate / 50)
    guard frames.contains(where: { isAudible(audio[$0...].prefix(rate / 50)) }) else {
      return Answer()
    }
    var inputs = ["audio": pack(audio), "length": pack(audio.count)]
    guard let ids = manifest.ids else { return try best(run("transcribe", inputs)) }

    let language: Int32 = ids.languages[manifest.language ?? ""] ?? -1  // -1 detects it.
    let task = ids.languages.isEmpty ? [] : [language, ids.transcribe]
    let opening = [ids.start] + task + [ids.noStamps]
    inputs["opening"] = pack(opening)
    inputs["opening_length"] = pack(opening.count)
    let found = try run("transcribe", inputs)
    // The test for no speech of Radford et al. (2022), section 4.5.
    let scores = found.floats("token_scores")
    let written = scores.prefix(found.first("length") + 1).dropFirst(opening.count - 1)
    let meanScore = written.reduce(0, +) / Float(written.count)
    if 1 - exp(scores[0]) > 0.6, meanScore < -1 { return Answer() }
    let said = try best(found)
    return Answer(text: said.text.trimmed, truncated: said.truncated)
  }

  fileprivate func check(rate: Int) throws {
    guard rate == manifest.sampleRate else {
      throw KseqError("The model hears \(manifest.sampleRate ?? 0) samples a second, not \(rate).")
    }
  }
}

/// Recognises live sound with a CTC model. How the sound is cut into pieces changes nothing.
final class Listener {
  /// Gets the utterance so far or, once it has `ended`, its final text.
  typealias Report = (_ text: String, _ ended: Bool) -> Void

  private let file: ModelFile, framing: Manifest.Framing, report: Report
  private let pauseFrames: Int  // A second with no new token ends an utterance.
  private var waiting: [Float] = []
  private var state = Data()
  private var utterance: [(token: Int32, scores: [Float])] = []
  private var framesSinceSound = Int(Int32.max)
  private var chunkSamples: Int { framing.chunkFrames * framing.frameSamples }

  init(_ file: ModelFile, rate: Int, report: @escaping Report) throws {
    guard let framing = file.manifest.framing else { throw KseqError("This is not a CTC model.") }
    try file.check(rate: rate)
    self.file = file
    self.framing = framing
    self.report = report
    pauseFrames = (rate + framing.frameSamples - 1) / framing.frameSamples
  }

  /// Hears more mono PCM.
  func push(_ pcm: [Int16]) throws {
    let sound = waiting + pcm.map { Float($0) / 32768 }
    let ready = sound.count - sound.count % chunkSamples
    waiting = Array(sound[ready...])
    for start in stride(from: 0, to: ready, by: chunkSamples) {
      try hear(Array(sound[start..<start + chunkSamples]))
    }
  }

  /// The sound has ended. Reports the last utterance.
  func finish() throws {
    let delay = framing.delayFrames * framing.frameSamples
    let rest = floorDivide(-(waiting.count + delay), chunkSamples).rest
    try push([Int16](repeating: 0, count: delay + rest))
    if utterance.contains(where: { $0.token != 0 }) { try end(at: utterance.count) }
  }

  private func hear(_ audio: [Float]) throws {
    let heard = try file.run("stream", ["audio": pack(audio), "state": state])
    state = heard.data["next_state"] ?? Data()
    let (tokens, scores) = (heard.ints("tokens"), heard.floats("log_probabilities"))
    let (width, size) = (scores.count / tokens.count, framing.frameSamples)
    for (frame, token) in tokens.enumerated() {
      let audible = isAudible(audio[frame * size..<(frame + 1) * size])
      framesSinceSound = audible ? 0 : framesSinceSound + 1
      let said = framesSinceSound <= 2 * framing.delayFrames + 1 ? token : 0
      utterance.append((token: said, scores: Array(scores[frame * width..<(frame + 1) * width])))
      try endIfDue()
    }
    guard tokens.contains(where: { $0 != 0 }) else { return }
    var partial = try greedyText(before: utterance.count)
    while partial.hasSuffix("\u{FFFD}") { partial.removeLast() }  // Half of a character waits.
    if !partial.isEmpty { report(partial, false) }
  }

  private func endIfDue() throws {
    guard let last = utterance.lastIndex(where: { $0.token != 0 }) else {
      utterance = Array(utterance.suffix(framing.delayFrames + 1))  // May belong to the next one.
      return
    }
    if utterance.count - 1 - last >= pauseFrames {
      try end(at: utterance.count)
    } else if utterance.count == framing.maxFrames {
      try end(at: lastBreak())
    }
  }

  /// The frame where the last word begins or, in a script without spaces, the last character.
  private func lastBreak() throws -> Int {
    let whole = try greedyText(before: utterance.count)
    var lastCharacter: Int?
    for frame in utterance.indices.reversed() where utterance[frame].token != 0 {
      let before = try greedyText(before: frame)
      if before.isEmpty || before.hasSuffix("\u{FFFD}") { continue }
      if whole.hasPrefix(before + " ") { return frame }
      lastCharacter = lastCharacter ?? frame
    }
    return lastCharacter ?? utterance.count
  }

  private func end(at frame: Int) throws {
    let scores: [Float] = utterance.prefix(frame).flatMap { $0.scores }
    utterance.removeFirst(frame)
    let found = try file.run("search", ["log_probabilities": pack(scores), "length": pack(frame)])
    try report(file.bestText(found).trimmed, true)
  }

  private func greedyText(before frame: Int) throws -> String {
    try file.detokenize(utterance.prefix(frame).map { $0.token }.filter { $0 != 0 }).trimmed
  }
}
