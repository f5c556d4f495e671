import Foundation

public func pack(_ values: [Int32]) -> Data { values.withUnsafeBytes { Data($0) } }
public func pack(_ values: [Float]) -> Data { values.withUnsafeBytes { Data($0) } }
public func pack(_ value: Int) -> Data { pack([Int32(clamping: value)]) }

func unpack<Value>(_ data: Data, as type: Value.Type) -> [Value] {
  data.withUnsafeBytes { (raw: UnsafeRawBufferPointer) in
    stride(from: 0, to: raw.count, by: MemoryLayout<Value>.stride).map {
      raw.loadUnaligned(fromByteOffset: $0, as: type)
    }
  }
}

/// A signature's outputs, by name. Each is flat, row after row.
public struct Tensors: Sendable {
  public var data: [String: Data] = [:]

  public func ints(_ name: String) -> [Int32] { unpack(data[name] ?? Data(), as: Int32.self) }
  public func floats(_ name: String) -> [Float] { unpack(data[name] ?? Data(), as: Float.self) }

  /// Returns the only value or, after a search, that of the best result; or 0 if it is absent.
  public func first(_ name: String) -> Int { Int(ints(name).first ?? 0) }

  /// Returns a range of an array of bytes, which has one in each element.
  func bytes(_ name: String, _ range: Range<Int>) -> [UInt8] {
    let part = (data[name] ?? Data()).dropFirst(4 * range.lowerBound).prefix(4 * range.count)
    return unpack(part, as: Int32.self).map { UInt8($0) }
  }

  /// Returns such a range as text, in which broken bytes become U+FFFD.
  func text(_ name: String, _ range: Range<Int>) -> String {
    String(decoding: bytes(name, range), as: UTF8.self)
  }
}
