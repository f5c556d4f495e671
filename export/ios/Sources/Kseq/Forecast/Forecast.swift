public struct Forecast {
  /// Each has its time on the wall clock, and quantiles at the manifest's `levels`.
  public var steps: [(time: String, quantiles: [Float], mean: Float)] = []
  /// The sum of 1 if the model has no holidays for these days, and 2 if it saw no reading.
  public let warnings: Int
}

extension ModelFile {
  /// Forecasts one series from its rows, as a CSV file has them. Rows after the last reading give
  /// the known columns, and each gets a forecast. With no such rows, the whole horizon does.
  public func forecast(_ rows: [[String: String]]) throws -> Forecast {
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
