// Find silence, and the pauses at which to cut a recording, as `pauses.py` does in Python.

/** The least power of a sound: 70 dB below full scale. */
export const AUDIBLE = 1e-7;

const FRAMES_A_SECOND = 50;
const PAUSE_FRAMES = 15; // Longer than the closure of a "p" or a "t", so that no word is cut there.
const BACKGROUND = 2.5; // So many times the power of the quietest frames is still no sound.
const STEADY = 4; // Hiss and hum vary by less than this factor in power. Speech varies by hundreds.

export function concatenate(...parts: Float32Array[]): Float32Array {
  const whole = new Float32Array(parts.reduce((length, part) => length + part.length, 0));
  parts.reduce((offset, part) => (whole.set(part, offset), offset + part.length), 0);
  return whole;
}

/** The whole pieces of `size` values. */
export function pieces<T extends Float32Array | Int32Array>(values: T, size: number): T[] {
  const length = Math.floor(values.length / size);
  return Array.from({ length }, (_, nth) => values.subarray(nth * size, (nth + 1) * size) as T);
}

export function power(samples: Float32Array): number {
  const mean = samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
  return samples.reduce((sum, sample) => sum + (sample - mean) ** 2, 0) / samples.length;
}

/** Whether it is too faint for speech or, for a second or more, too steady. */
export function isSilent(samples: Float32Array, rate: number): boolean {
  if (pieces(samples, frameSize(rate)).every((frame) => power(frame) < AUDIBLE)) return true;
  return samples.length >= rate && rises(samples, rate).every((rise) => rise < STEADY);
}

/** Without zeros at its end, and with at most a second of background at either end. */
export function trimmed(samples: Float32Array, rate: number): Float32Array {
  const isSound = rises(samples, rate).map((rise) => rise > BACKGROUND);
  if (isSound.includes(true)) {
    const start = Math.max(0, isSound.indexOf(true) * frameSize(rate) - rate);
    samples = samples.subarray(start, (isSound.lastIndexOf(true) + 1) * frameSize(rate) + rate);
  }
  return samples.subarray(0, samples.findLastIndex((sample) => sample !== 0) + 1);
}

/** The middle of the quietest pause between two samples. */
export function quietest(samples: Float32Array, rate: number, first: number, last: number): number {
  const levels = rises(samples.subarray(first, last), rate).map(Math.sqrt);
  if (levels.length <= PAUSE_FRAMES) return Math.floor((first + last) / 2);
  // A peaked weighting, so that a gap shorter than the pause is cut in its middle.
  const weight = (place: number) => Math.sin((Math.PI * (place + 1)) / (PAUSE_FRAMES + 1)) ** 2;
  const loudness = levels
    .slice(PAUSE_FRAMES - 1)
    .map((_, start) =>
      levels
        .slice(start, start + PAUSE_FRAMES)
        .reduce((sum, level, place) => sum + level * weight(place), 0),
    );
  const latest = loudness.lastIndexOf(Math.min(...loudness));
  return first + Math.floor((latest + PAUSE_FRAMES / 2) * frameSize(rate));
}

/**
 * Each frame's power over that of the quietest frames.
 * Under hiss speech shows in the sound itself, and under hum in its differences.
 */
function rises(samples: Float32Array, rate: number): number[] {
  const frames = pieces(samples, frameSize(rate));
  const differences = frames.map((frame) => frame.subarray(1).map((next, at) => next - frame[at]));
  const [inSound, inDifferences] = [frames, differences].map((all) => {
    const powers = all.map(power);
    const floor = quantile(powers, 0.05) + AUDIBLE / 1000;
    return powers.map((one) => one / floor);
  });
  return inSound.map((rise, frame) => Math.max(rise, inDifferences[frame]));
}

function quantile(values: number[], level: number): number {
  const [sorted, place] = [Float64Array.from(values).sort(), level * (values.length - 1)];
  const [low, high] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return low + (place % 1) * (high - low);
}

const frameSize = (rate: number) => Math.floor(rate / FRAMES_A_SECOND);
