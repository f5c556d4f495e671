// swift-tools-version: 5.9
import PackageDescription

let package = Package(
  name: "Driver",
  dependencies: [.package(path: "../../../export/ios")],
  targets: [
    .executableTarget(name: "Driver", dependencies: [.product(name: "Kseq", package: "ios")])
  ]
)
