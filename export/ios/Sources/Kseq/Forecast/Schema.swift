import Foundation

struct Schema: Decodable {
  struct Columns: Decodable { let time, target, id: [String] }
  struct Frequency: Decodable { let unit: String }
  let context, horizon: Int
  let frequency: Frequency, columns: Columns, covariates: [Column], general: Bool?
  let aggregate: String?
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
  let name: String, categories: [String]?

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
