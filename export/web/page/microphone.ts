import { untilStopped } from "./activity";

const POLL_MILLISECONDS = 100;
// Filters made for calls distort what a recogniser listens for.
const AS_RECORDED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/**
 * Yields mono sound at `rate`. Each piece is all since the last, so a slow reader loses nothing.
 * `onGranted` is called once the user has allowed the microphone.
 */
export async function* microphone(
  rate: number,
  stopped: AbortSignal,
  onGranted: () => void,
): AsyncIterable<Float32Array> {
  const request = navigator.mediaDevices.getUserMedia({ audio: AS_RECORDED });
  const stream = await untilStopped(request, stopped).catch((cause) => {
    // The user may still allow it after Stop.
    request.then(
      (late) => late.getAudioTracks()[0].stop(),
      () => {},
    );
    throw new Error(`The microphone cannot be used: ${cause.message}`, { cause });
  });
  onGranted();
  const [track] = stream.getAudioTracks();
  const context = new AudioContext({ sampleRate: rate });
  const waiting: number[] = [];
  const release = () => {
    track.stop();
    if (context.state !== "closed") context.close();
  };
  stopped.addEventListener("abort", release); // At once, though the reader may be busy or gone.
  try {
    await context.audioWorklet.addModule("worklet.js");
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 } as const;
    const tap = new AudioWorkletNode(context, "tap", mono);
    tap.port.onmessage = ({ data }) => waiting.push(...data);
    context.createMediaStreamSource(stream).connect(tap);
    while (waiting.length || (!stopped.aborted && track.readyState === "live")) {
      if (waiting.length) yield Float32Array.from(waiting.splice(0));
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    }
  } finally {
    release();
  }
}
