// Uses the package as an app would. It answers each line of JSON with one, as Driver.java does.

import Foundation
import Kseq

struct Request: Decodable {
  let action: String, file: String
  let text: String?, choices: [String: String]?, passes: Int?, delegate: String?
  let rows: [[String: String]]?, pcm: [Int16]?, rate: Int?, piece: Int?
}

func describe(_ pass: Job.Pass) -> [String: Any] {
  ["source": pass.source, "fault": pass.fault, "message": pass.message]
}

func stream(_ file: ModelFile, _ request: Request) throws -> Any {
  let failedAtLoad = file.delegateFailure != nil
  let job = try Job(file, request.text!, choices: request.choices ?? [:])
  var passes: [[String: Any]] = []
  while passes.count < request.passes ?? .max, let pass = try job.next() {
    passes.append(describe(pass).merging(["answer": job.answer]) { $1 })
  }
  return ["passes": passes, "delegateFailed": [failedAtLoad, file.delegateFailure != nil]]
}

func listen(_ file: ModelFile, _ request: Request) throws -> Any {
  var heard: [[String: Any]] = []
  let listener = try Listener(file, rate: request.rate!) {
    heard.append(["text": $0, "ended": $1])
  }
  for start in stride(from: 0, to: request.pcm!.count, by: request.piece!) {
    try listener.push(Array(request.pcm![start...].prefix(request.piece!)))
  }
  try listener.finish()
  return heard
}

func answer(_ request: Request) throws -> Any {
  let url = URL(fileURLWithPath: request.file)
  let file = try ModelFile(url, threads: 1, delegate: request.delegate.map(makeDelegate))
  switch request.action {
  case "open": return file.manifest.task
  case "job": return try stream(file, request)
  case "generate":
    let answer = try file.generate(request.text!, choices: request.choices ?? [:])
    return ["text": answer.text, "truncated": answer.truncated]
  case "reply":
    return try file.replies(to: request.text!).map { ["text": $0, "confidence": $1] }
  case "label":
    return try file.label(request.text!).map { ["text": $0, "label": $1, "confidence": $2] }
  case "forecast":
    return try file.forecast(request.rows!).steps.map { ["time": $0, "quantiles": $1, "mean": $2] }
  case "listen": return try listen(file, request)
  case "transcribe": return ["text": try file.transcribe(request.pcm!, rate: request.rate!).text]
  default: fatalError("There is no action \(request.action).")
  }
}

while let line = readLine() {
  var reply: [String: Any] = [:]
  do {
    reply["result"] = try answer(JSONDecoder().decode(Request.self, from: Data(line.utf8)))
  } catch let error as FaultError {
    reply["refusal"] = error.localizedDescription
    reply["partialAnswer"] = error.partialAnswer
    reply["faults"] = error.faults.map(describe)
  } catch let error as KseqError {
    reply["refusal"] = error.localizedDescription
  }
  FileHandle.standardOutput.write(try JSONSerialization.data(withJSONObject: reply) + [0x0A])
}
