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

  /// Returns an array of bytes, one in each element, up to the output that gives its `length`.
  func bytes(_ name: String, length: String) -> [UInt8] {
    ints(name).prefix(first(length)).map { UInt8($0) }
  }
}
