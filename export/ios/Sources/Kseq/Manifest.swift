import Foundation

/// What a file says of itself. Each task has some of the optional parts.
public struct Manifest: Decodable {
  /// The manifest's key `protocol`, which says how to run a job.
  public struct JobProtocol: Decodable {
    /// A choice has a list of `values` and a `default`, or else the `kind` "text" or "number".
    public struct Choice: Decodable { public let values: [String]?, `default`, kind: String? }
    public let choices: [String: Choice]
    let input: String, steps: [String], faults: [String], warnings: [String]?, notes: [String]?
  }

  struct AdditionSettings: Decodable { let signature: String, width: Int, fingerprint: String }

  public let task: String, minRuntime: String
  public let `protocol`: JobProtocol?, replies: [String]?, labels: [String]?
  public let levels: [Double]?, sampleRate: Int?
  let schema: Schema?, additions: AdditionSettings?

  /// Checks that `file` is whole, as a damaged graph could crash LiteRT.
  static func read(_ file: Data) throws -> Manifest {
    struct Version: Decodable { let format: Int }
    guard file.count > 40, file[4..<8].elementsEqual("TFL3".utf8) else {
      throw KseqError("This is not a .tflite file. Make one with `kseq export`.")
    }
    guard sha256(file.dropLast(32)) == file.suffix(32),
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
