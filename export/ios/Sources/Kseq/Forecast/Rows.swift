import Foundation

/// One series' rows, parsed and in order of time, as the protocol of FORMAT.md takes them.
struct Rows {
  static let day = 86_400
  private static let clock = ISO8601DateFormatter()  // In UTC, whose clocks never change.

  let dated: Bool
  /// In seconds since 1970 on the wall clock, or as steps' numbers.
  private(set) var times: [Int] = []
  private(set) var input: [Float] = []

  init(_ rows: [[String: String]], _ schema: Schema, time: String, target: String) throws {
    for id in schema.columns.id where Set(rows.map { $0[id] }).count > 1 {
      throw KseqError("The rows differ in \(id). Give one series at a time.")
    }
    let columns = [Column(name: target, categories: nil)] + schema.covariates
    for name in [time] + columns.map(\.name) where rows.allSatisfy({ $0[name] == nil }) {
      throw KseqError("The table has no column \(name).")
    }
    let cells = rows.map { ($0[time] ?? "").trimmed }
    // In a table of no known form, 20250331 is more likely a date than a step's number.
    let compact = cells[0].range(of: #"^(19|20)\d{4}(\d\d){0,2}$"#, options: .regularExpression)
    let dated =
      schema.general == true
      ? Int(cells[0]) == nil || compact != nil : schema.frequency.unit != "step"
    self.dated = dated
    let walls = try cells.map { try Self.parse($0, dated: dated) }
    // Rows may share a time, and then the table's direction says which is last.
    var pairs = Array(zip(walls, rows))
    if walls[0] > walls[walls.count - 1] { pairs.reverse() }
    for (wall, row) in pairs.sorted(by: { $0.0 < $1.0 }) {
      let second = (wall % Self.day + Self.day) % Self.day
      let values = try columns.map { try $0.value(in: row) ?? .nan }
      times.append(wall)
      input += [Float((wall - second) / Self.day), Float(second), 0, values[0].isNaN ? 0 : 1]
      input += values
    }
  }

  /// Throws if some rows are marked as totals of the others, as aggregating would count both.
  static func refuseTotals(_ rows: [[String: String]], ids: [String]) throws {
    let marks = Set(["", "grand ", "sub", "sub-"].flatMap { start in
      ["total", "totals", "total:", "totals:"].map { start + $0 }
    })
    let marked = rows.map { row in
      row.contains { !ids.contains($0.key) && marks.contains($0.value.trimmed.lowercased()) }
    }
    if let index = marked.firstIndex(of: true), marked.contains(false) {
      throw KseqError("Row \(index + 1) is a total. Remove the rows of totals.")
    }
  }

  func spell(_ time: Int) -> String {
    let date = Date(timeIntervalSince1970: Double(time))
    return dated ? String(Self.clock.string(from: date).dropLast()) : String(time)
  }

  /// Takes ISO 8601 alone, as 03/04/2025 has two meanings.
  private static func parse(_ cell: String, dated: Bool) throws -> Int {
    if !dated, cell.count <= 12, let number = Int(cell) { return number }
    let iso = cell.replacingOccurrences(of: " ", with: "T")
    let full = iso + ([10: "T00:00:00Z", 16: ":00Z"][iso.count] ?? "Z")
    guard dated, let date = clock.date(from: full), clock.string(from: date) == full else {
      throw KseqError("\"\(cell)\" is not a time such as 2025-03-31 14:00, or a step.")
    }
    return Int(date.timeIntervalSince1970)
  }
}
