import Foundation

#if canImport(CryptoKit)
  import CryptoKit

  func sha256(_ data: Data) -> Data { Data(SHA256.hash(data: data)) }
#else
  import OpenSSL

  func sha256(_ data: Data) -> Data {
    var digest = [UInt8](repeating: 0, count: Int(SHA256_DIGEST_LENGTH))
    data.withUnsafeBytes { _ = SHA256($0.baseAddress, $0.count, &digest) }
    return Data(digest)
  }
#endif
