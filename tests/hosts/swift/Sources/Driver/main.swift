// Uses the package as an app would. It answers each line of JSON with one, as Driver.java does.

import Foundation
import Kseq

struct Request: Decodable {
  let action: String, file: String
  let text: String?, choices: [String: String]?, passes: Int?, delegate: String?, memory: [Float]?
  let rows: [[String: String]]?, pcm: Data?, samples: Data?, rate: Int?, pieces: [Int]?, live: Bool?
  let saved: String?, add: [[String]]?, remove: [String]?, texts: [String]?
  let replies: [String]?
}

func values<Value>(_ data: Data) -> [Value] {
  data.withUnsafeBytes { Array($0.bindMemory(to: Value.self)) }
}

func json(_ value: some Encodable) throws -> Any {
  try JSONSerialization.jsonObject(with: JSONEncoder().encode(value))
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

/// Returns what was reported for each of the `pieces`, and then at the end.
func listen(_ file: ModelFile, _ request: Request) throws -> Any {
  var steps: [[Listener.Heard]] = []
  let listener = try Listener(
    file, rate: request.rate!, choices: request.choices ?? [:], isLive: request.live ?? true
  ) { heard in steps[steps.count - 1].append(heard) }
  var rest = request.pcm ?? request.samples!
  for count in request.pieces! {
    steps.append([])
    let piece = rest.prefix(count * (request.pcm == nil ? 4 : 2))
    try request.pcm == nil ? listener.push(samples: values(piece)) : listener.push(values(piece))
    rest = rest.dropFirst(piece.count)
  }
  steps.append([])
  try listener.finish()
  return try json(steps)
}

func listenForTexts(_ file: ModelFile, _ request: Request) throws -> Any {
  var texts: [String] = []
  let listener = try Listener(file, rate: request.rate!) { text, ended in
    if ended { texts.append(text) }
  }
  try listener.push(samples: values(request.samples!))
  try listener.finish()
  return texts
}

func transcribe(_ file: ModelFile, _ request: Request) throws -> Any {
  let (rate, choices) = (request.rate!, request.choices ?? [:])
  let found =
    try request.pcm.map { try file.transcribe(values($0), rate: rate, choices: choices) }
    ?? file.transcribe(samples: values(request.samples!), rate: rate, choices: choices)
  var result = ["text": found.text, "truncated": found.truncated] as [String: Any]
  (result["language"], result["segments"]) = (found.language, try json(found.segments))
  return result
}

func addAndChoose(_ file: ModelFile, _ request: Request) throws -> Any {
  let additions = try Additions(file)
  if let saved = request.saved { try additions.load(Data(saved.utf8)) }
  for pair in request.add ?? [] { try additions.add(pair[0], example: pair[1]) }
  request.remove?.forEach(additions.remove)
  let chosen = try (request.texts ?? []).map { text in
    try additions.choose(text).map { ["text": $0, "confidence": $1] as [String: Any] }
  }
  return ["chosen": chosen, "saved": String(decoding: try additions.save(), as: UTF8.self)]
}

func converse(_ file: ModelFile, _ request: Request) throws -> Any {
  let (talk, resumed) = (try Conversation(file), try Conversation(file))
  try talk.add("system", "Count.")
  let partials = try request.texts!.map { message in
    var partials: [String] = []
    _ = try talk.send(message) { partials.append($0) }
    return partials
  }
  resumed.memory = talk.memory
  try resumed.add("user", "again")
  let words = try resumed.suggest(request.text!, results: 1)
  let best = try words + resumed.choose(request.replies!, results: 2)
  let listed = best.map { ["text": $0, "confidence": $1] as [String: Any] }
  return ["partials": partials, "forgotten": talk.forgotten, "best": listed]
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
  case "converse": return try converse(file, request)
  case "reply":
    return try file.replies(to: request.text!).map { ["text": $0, "confidence": $1] }
  case "label":
    return try file.label(request.text!).map { ["text": $0, "label": $1, "confidence": $2] }
  case "embed": return try file.embed(request.text!)
  case "additions": return try addAndChoose(file, request)
  case "forecast":
    let choices = request.choices ?? [:]
    let found = try file.forecast(request.rows!, options: choices, memory: request.memory)
    let steps = found.steps.map { ["time": $0, "quantiles": $1, "mean": $2] as [String: Any] }
    var result: [String: Any] = ["steps": steps, "warnings": found.warnings, "memory": found.memory]
    result["verdict"] = found.verdict.map { ["outside": $0.outside, "anomaly": $0.anomaly] }
    return result
  case "listen": return try listen(file, request)
  case "texts": return try listenForTexts(file, request)
  case "transcribe": return try transcribe(file, request)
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
