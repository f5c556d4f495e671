/// One series' rows, laid on the model's grid of steps. Step 0 is the earliest row's.
struct Series {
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
