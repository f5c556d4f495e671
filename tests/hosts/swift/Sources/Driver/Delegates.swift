import Kseq
import TensorFlowLiteC

/// Returns a real delegate that fails at "load" or at "run", or is "idle" and takes no operator.
func makeDelegate(_ kind: String) -> Delegate {
  var delegate = TfLiteDelegateCreate()
  delegate.flags = Int64(kTfLiteDelegateFlagsAllowDynamicTensors.rawValue)
  switch kind {
  case "load": delegate.Prepare = { _, _ in kTfLiteError }
  case "run": delegate.Prepare = { replaceFirstOperator($0!, $1) }
  default: delegate.Prepare = { _, _ in kTfLiteOk }
  }
  let pointer = Delegate.allocate(capacity: 1)
  pointer.initialize(to: delegate)
  return pointer
}

private func replaceFirstOperator(
  _ context: UnsafeMutablePointer<TfLiteContext>, _ delegate: Delegate?
) -> TfLiteStatus {
  var plan: UnsafeMutablePointer<TfLiteIntArray>?
  _ = context.pointee.GetExecutionPlan(context, &plan)
  let nodes = TfLiteIntArrayCopy(plan)!
  defer { TfLiteIntArrayFree(nodes) }
  nodes.pointee.size = min(nodes.pointee.size, 1)
  var kernel = TfLiteRegistration()
  kernel.invoke = { _, _ in kTfLiteError }
  return context.pointee.ReplaceNodeSubsetsWithDelegateKernels(context, kernel, nodes, delegate)
}
