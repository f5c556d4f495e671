// swift-tools-version: 5.9
import PackageDescription

#if os(Linux)
  // The system's libraries stand where Apple's platforms have a framework and CryptoKit.
  let runtime: [Target] = ["TensorFlowLiteC", "OpenSSL"].map {
    .systemLibrary(name: $0, path: "Linux/\($0)")
  }
#else
  // Google publishes this as a tar archive, which SwiftPM cannot fetch. README.md says how to.
  let runtime: [Target] = [
    .binaryTarget(name: "TensorFlowLiteC", path: "Frameworks/TensorFlowLiteC.xcframework")
  ]
#endif

let package = Package(
  name: "Kseq",
  platforms: [.iOS(.v13)],
  products: [.library(name: "Kseq", targets: ["Kseq"])],
  targets: runtime + [
    .target(
      name: "Kseq",
      dependencies: runtime.map { .target(name: $0.name) },
      linkerSettings: [.linkedLibrary("c++", .when(platforms: [.iOS]))])
  ]
)
