public struct Forecast {
  /// Each has its time on the wall clock, and quantiles at the manifest's `levels`.
  public var steps: [(time: String, quantiles: [Float], mean: Float)] = []
  public var warnings: [String] = []
  /// How the latest reading compares with its forecast. A flag is -1 or 1 if the value is below or
  /// above an interval, and otherwise 0: the 80% one for `outside`, and the 99.9% for `anomaly`.
  public var verdict: (value: Float, expected: Float, outside: Int, anomaly: Int)?
  /// What the file keeps of the series' errors, for the next call.
  public var memory: [Float] = []

  private static let forecast: Int32 = 2

  /// Adds the steps of the table's window.
  fileprivate mutating func collect(_ table: Table, of series: Rows, _ schema: Schema) {
    let arrays = table.arrays
    let (kinds, notes, rows) = (arrays.ints("kinds"), arrays.ints("notes"), arrays.ints("rows"))
    let (days, seconds) = (arrays.ints("day"), arrays.ints("second"))
    let (quantiles, means) = (arrays.floats("quantiles"), arrays.floats("mean"))
    for step in kinds.indices where kinds[step] == Self.forecast || notes[step] > 0 {
      let wall = Int(days[step]) * Rows.day + Int(seconds[step])
      let time = series.spell(rows[step] > 0 ? series.times[Int(rows[step]) - 1] : wall)
      let (lead, width) = (step - schema.context, quantiles.count / schema.horizon)
      if notes[step] > 0 {
        warnings.append("\(time): \(table.plan.notes![Int(notes[step])])")
      } else {
        steps.append((time, Array(quantiles[lead * width..<(lead + 1) * width]), means[lead]))
      }
    }
  }
}

extension ModelFile {
  /// Forecasts one series from its rows, as a CSV file has them. Rows after the last reading give
  /// the known columns, and each gets a forecast. With no such rows, the whole horizon does.
  ///
  /// The `options` are the file's choices, such as "horizon", and for a general file the names of
  /// the "time" and the "target". For readings that come one at a time, give the last result's
  /// `memory`, or `[]` at first. The new reading then gets a `verdict`, and the intervals adapt.
  public func forecast(
    _ rows: [[String: String]], options: [String: String] = [:], memory: [Float]? = nil
  ) throws -> Forecast {
    guard let schema = manifest.schema else { throw KseqError("This is not a forecaster.") }
    var choices = options
    if memory != nil { choices["adapt"] = "yes" }
    func name(_ role: String, _ own: [String]) throws -> String {
      if schema.general != true, own.count == 1 { return own[0] }
      if schema.general == true, let given = choices.removeValue(forKey: role) { return given }
      throw KseqError("This host takes one column of times and one target. Name the \(role).")
    }
    let time = try name("time", schema.columns.time)
    let target = try name("target", schema.columns.target)
    var table = try Table(self, input: "rows", choices: choices)
    if (choices["aggregate"] ?? schema.aggregate) != nil {
      try Rows.refuseTotals(rows, ids: schema.columns.id)
    }
    let series = try Rows(rows, schema, time: time, target: target)
    table.put("dated", pack(series.dated ? 1 : 0))
    table.put("memory", pack(memory ?? []))

    var (found, start) = (Forecast(), 0)
    while table.arrays.first("done") == 0 {
      let end = min(series.input.count, start + table.capacity)
      let input = pack(Array(series.input[start..<end]))
      let outputs = try table.runPass(input, isFinal: end == series.input.count)
      guard outputs.first("fault") == 0 else {
        let row = outputs.first("fault_row")
        let place = row == 0 ? "" : "The row for \(series.spell(series.times[row - 1])): "
        throw KseqError(place + table.plan.faults[outputs.first("fault")])
      }
      if outputs.data["kinds"] != nil { found.collect(table, of: series, schema) }
      start += outputs.first("consumed")
    }
    let bits = table.arrays.first("warnings")
    for (bit, warning) in (table.plan.warnings ?? []).enumerated() where bits >> bit & 1 == 1 {
      found.warnings.append(warning)
    }
    let judged = table.arrays.floats("verdict")
    if judged.first == 1 { found.verdict = (judged[3], judged[4], Int(judged[1]), Int(judged[2])) }
    found.memory = table.arrays.floats("memory")
    return found
  }
}
