import Foundation

extension ModelFile {
  /// Returns a text's vector of length 1, so that a dot product is a cosine.
  public func embed(_ text: String) throws -> [Float] {
    try unpack(vector("embed", text), as: Float.self)
  }

  func vector(_ signature: String, _ text: String) throws -> Data {
    let bytes = pack(Table.encode(text))
    guard try bytes.count <= inputSizes("tokenize")["bytes", default: 0] else {
      throw KseqError(status: 4)
    }
    let tokens = try run("tokenize", ["bytes": bytes, "length": pack(bytes.count / 4)])
    guard tokens.first("length") > 0 else { throw KseqError("A blank text has no vector.") }
    guard tokens.first("num_unknown") == 0 else {
      throw KseqError("The vocabulary cannot spell this text.")
    }
    return try runStep(signature, tokens.data).data["vector", default: Data()]
  }
}

/// The replies, or examples of labels, that an app has added. The file itself never changes.
public final class Additions {
  private struct Entry: Codable { let answer: String, example: String, vector: Data }
  private struct Saved: Codable { let fingerprint: String, entries: [Entry] }

  private let file: ModelFile, settings: Manifest.AdditionSettings
  private var entries: [Entry] = []

  public init(_ file: ModelFile) throws {
    guard let settings = try file.expect("reply", "classify").manifest.additions else {
      throw KseqError("This file takes no additions. Run `kseq export` on its .keras file again.")
    }
    (self.file, self.settings) = (file, settings)
  }

  /// Adds a reply, or an example of a label, which may be a new one.
  public func add(_ answer: String, example: String? = nil) throws {
    let entry = try newEntry(answer, example ?? answer)
    if entries.contains(where: { ($0.answer, $0.example) == (entry.answer, entry.example) }) {
      return
    }
    entries.append(entry)
  }

  /// Removes an added reply, or all added examples of a label. The file's own list stays.
  public func remove(_ answer: String) {
    entries.removeAll { $0.answer == Self.tidy(answer) }
  }

  /// Returns the best answers among the file's and the added ones, best first.
  public func choose(_ text: String) throws -> [(text: String, confidence: Float)] {
    var table = try Job(file, text).finish()[0].outputs
    guard table.data["index"] ?? table.data["label"] != nil else { return [] }  // It is blank.
    var answers = file.manifest.replies ?? file.manifest.labels ?? []
    var indices = Dictionary(zip(answers, Int32(0)...)) { first, _ in first }
    for entry in entries where indices[entry.answer] == nil {
      indices[entry.answer] = Int32(answers.count)
      answers.append(entry.answer)
    }
    let size = try file.inputSizes("merge")["added_index", default: 4] / 4
    for start in stride(from: 0, to: max(1, entries.count), by: size) {
      let block = entries.dropFirst(start).prefix(size)
      table.data["added"] = block.reduce(into: Data()) { $0 += $1.vector }
      table.data["added_index"] = pack(block.compactMap { indices[$0.answer] })
      table.data["added_count"] = pack(block.count)
      try table.data.merge(file.runStep("merge", table.data).data) { $1 }
    }
    let best = zip(table.ints("index"), table.floats("confidence")).prefix(table.first("count"))
    return best.map { (text: answers[Int($0)], confidence: $1) }
  }

  /// Returns the additions as JSON, which holds their texts. Every host reads it.
  public func save() throws -> Data {
    try JSONEncoder().encode(Saved(fingerprint: settings.fingerprint, entries: entries))
  }

  /// Replaces the additions by saved ones. Those of another model are encoded again.
  public func load(_ json: Data) throws {
    guard let saved = try? JSONDecoder().decode(Saved.self, from: json) else {
      throw KseqError("This text is damaged, or holds no saved additions.")
    }
    entries = try saved.entries.map {
      let fits = saved.fingerprint == settings.fingerprint && $0.vector.count == 4 * settings.width
      return try fits ? $0 : newEntry($0.answer, $0.example)
    }
  }

  private func newEntry(_ name: String, _ text: String) throws -> Entry {
    let (answer, example) = (Self.tidy(name), Self.tidy(text))
    guard !answer.isEmpty else { throw KseqError("A blank text cannot be added.") }
    guard file.manifest.task != "reply" || example == answer else {
      throw KseqError("A reply takes no example: it is found by its own words.")
    }
    let vector = try file.vector(settings.signature, example)
    return Entry(answer: answer, example: example, vector: vector)
  }

  private static func tidy(_ text: String) -> String {
    text.precomposedStringWithCanonicalMapping.trimmed
  }
}
