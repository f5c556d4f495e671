/// Whether the power is within 70 dB of full scale. Models write words for silence.
func isAudible(_ samples: ArraySlice<Float>) -> Bool {
  let mean = samples.reduce(0, +) / Float(samples.count)
  let energy: Float = samples.reduce(0) { $0 + ($1 - mean) * ($1 - mean) }
  return energy / Float(samples.count) >= 1e-7
}

extension ModelFile {
  func check(rate: Int) throws {
    guard rate == manifest.sampleRate else {
      throw KseqError("The model hears \(manifest.sampleRate ?? 0) samples a second, not \(rate).")
    }
  }
}
