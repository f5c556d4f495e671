import Foundation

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

func floorDivide(_ number: Int, _ divisor: Int) -> (whole: Int, rest: Int) {
  let rest = (number % divisor + divisor) % divisor
  return ((number - rest) / divisor, rest)
}
