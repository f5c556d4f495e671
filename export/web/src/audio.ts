/** Any recording that the browser plays, as mono at `rate`. Workers lack Web Audio. */
export async function decodeAudio(content: ArrayBuffer, rate: number): Promise<Float32Array> {
  const sound = await new OfflineAudioContext(1, 1, rate)
    .decodeAudioData(content)
    .catch((cause) => {
      throw new Error("This recording is damaged, or in a format that this browser lacks.", {
        cause,
      });
    });
  const [mono, count] = [new Float32Array(sound.length), sound.numberOfChannels];
  for (let channel = 0; channel < count; channel++) {
    const samples = sound.getChannelData(channel);
    const weight = (opposes(samples, mono) ? -1 : 1) / count;
    for (let at = 0; at < mono.length; at++) mono[at] += weight * samples[at];
  }
  return mono;
}

/** Whether two sounds would cancel, as when a microphone is wired the wrong way round. */
function opposes(first: Float32Array, second: Float32Array): boolean {
  let [product, firstEnergy, secondEnergy] = [0, 0, 0];
  for (let at = 1; at < first.length; at++) {
    // Differences leave out an offset or hum, which may be the same in opposite channels.
    const [a, b] = [first[at] - first[at - 1], second[at] - second[at - 1]];
    product += a * b;
    firstEnergy += a * a;
    secondEnergy += b * b;
  }
  return product < -0.75 * Math.sqrt(firstEnergy * secondEnergy);
}
