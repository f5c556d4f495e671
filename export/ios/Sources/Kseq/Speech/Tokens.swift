extension ModelFile {
  /// Broken bytes become U+FFFD.
  func detokenize(_ tokens: [Int32]) throws -> String {
    let spelt = try run("detokenize", ["tokens": pack(tokens), "length": pack(tokens.count)])
    return String(decoding: spelt.bytes("bytes", length: "length"), as: UTF8.self)
  }

  func bestText(_ found: Tensors) throws -> String {
    try detokenize(Array(found.ints("tokens").prefix(found.first("length"))))
  }

  func best(_ found: Tensors) throws -> Answer {
    guard found.first("count") > 0 else { throw KseqError("The constraints leave no output.") }
    return try Answer(text: bestText(found), truncated: found.first("truncated") == 1)
  }
}
