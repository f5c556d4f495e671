"""Turns a few recordings of each command into a template of encoder frames, and a limit for it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.tasks.speech.data.steps.enrolled import FRAME_SAMPLES, MAX_FRAMES

Encode: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Maps a waveform to a vector for each of its frames, shape `(frames, units)`."""

_QUIET, _NOISY = 10**-3.5, 10**-2  # Shares of the loudest frame's power.
_MAX_GAP = 25  # Sounds that are more frames apart do not belong to one command.
_CONTEXTS = 4  # The number of times that each recording is encoded among the others.
_CENTRING = 0.7  # Taking away all of the mean would also take the vowel of a single command.
_LIMIT = 0.42  # How far the limit lies from a command's own distances towards those of other sound.


class Templates(NamedTuple):
    """What is learnt from the recordings. A frame `x` is compared as `(x - centre) @ whitening`."""

    centre: np.ndarray  # (units,)
    whitening: np.ndarray  # (units, units)
    frames: list[np.ndarray]  # Each command's unit vectors, (frames, units).
    limits: np.ndarray  # (commands,) The distance at which the confidence is a half.
    distances: list[list[float]]  # Of each recording, from a template of the command's others.


def trim(sound: np.ndarray) -> np.ndarray:
    """Returns the whole frames of a recording's main sound, without silence or a distant click."""
    frames = np.pad(sound, (0, -len(sound) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)
    power = frames.var(axis=1)
    noise = np.quantile(power[power > 0], 0.1)
    loud = np.flatnonzero(power >= np.clip(4 * noise, _QUIET * power.max(), _NOISY * power.max()))
    sounds = np.split(loud, np.flatnonzero(np.diff(loud) > _MAX_GAP) + 1)
    main = max(sounds, key=lambda indices: power[indices].sum())
    return frames[max(0, main[0] - 2) : main[-1] + 3].ravel()


def align(template: np.ndarray, frames: np.ndarray) -> tuple[float, np.ndarray]:
    """Finds the best match of `template` in `frames`, by the rules of `model/warping.py`.

    Returns:
        The mean cosine distance, and the index in `frames` of each of the template's frames.
    """
    totals = np.pad(1 - template @ frames.T, ((0, 0), (2, 0)), constant_values=np.inf)
    for before, row in itertools.pairwise(totals):
        row[2:] += np.minimum(np.minimum(before[2:], before[1:-1]), before[:-2])
    path = [totals[-1].argmin()]
    for row in totals[-2::-1]:
        path.append(path[-1] - 2 + row[path[-1] - 2 : path[-1] + 1].argmin())
    return float(totals[-1].min()) / len(template), np.array(path[::-1]) - 2


def learn_templates(commands: Sequence[Sequence[np.ndarray]], encode: Encode) -> Templates:
    """Learns from the trimmed recordings of each command.

    The frames are whitened by how they vary within a command, which plays down all that does not
    tell commands apart. The recordings played backwards stand in for other words.
    """
    sounds = [sound for recordings in commands for sound in recordings]
    alone = [encode(sound) for sound in sounds]
    among_others: list[list[np.ndarray]] = [[] for _ in sounds]
    for index, frames in _encode_among_others(sounds, encode):
        among_others[index].append(frames)
    typical = [(x + np.mean(more, axis=0)) / 2 for x, more in zip(alone, among_others, strict=True)]
    ends = np.cumsum([0, *map(len, commands)])
    groups = [range(*bounds) for bounds in itertools.pairwise(ends)]

    centre = _CENTRING * np.concatenate(typical).mean(axis=0)
    changes = [2 * (x - alone[index]) for index, more in enumerate(among_others) for x in more]
    for group in groups:
        for first, second in itertools.permutations([alone[index] for index in group], 2):
            changes.append(first - second[align(_unit(first - centre), _unit(second - centre))[1]])
    whitening = _whitening(np.concatenate(changes))

    def project(frames: np.ndarray) -> np.ndarray:
        return _unit((frames - centre) @ whitening)

    def template_of(indices: Sequence[int]) -> np.ndarray:
        return _average([project(typical[index]) for index in indices])

    templates = [template_of(group) for group in groups]
    distances = [
        [align(template_of([j for j in group if j != i]), project(alone[i]))[0] for i in group]
        for group in groups
    ]
    backwards = [project(encode(sound[::-1])) for sound in sounds]
    far = np.median([align(template, x)[0] for template in templates for x in backwards])
    # A few recordings say little about one command's spread, so that of all counts for half.
    near = (np.array([*map(np.median, distances)]) + np.median(np.concatenate(distances))) / 2
    return Templates(centre, whitening, templates, near + _LIMIT * (far - near), distances)


def _encode_among_others(
    sounds: Sequence[np.ndarray], encode: Encode
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each sound's index with its frames, as encoded in random runs of the sounds.

    An encoder's frames depend on their position and on all the sound around them.
    """
    random = np.random.default_rng(0)
    waiting = [index for _ in range(_CONTEXTS) for index in random.permutation(len(sounds))]
    while waiting:
        run = np.zeros(0, "float32")
        places: list[tuple[int, slice]] = []
        size = random.uniform(0, MAX_FRAMES // 2) * FRAME_SAMPLES  # A command is no longer.
        while waiting and len(run) <= size:
            sound = sounds[waiting[-1]]
            gap = max(0, int(random.integers(-15, 15))) * FRAME_SAMPLES
            if places and len(run) + gap + len(sound) > MAX_FRAMES * FRAME_SAMPLES:
                break
            start = (len(run) + gap) // FRAME_SAMPLES
            places.append((waiting.pop(), slice(start, start + len(sound) // FRAME_SAMPLES)))
            run = np.concatenate([run, np.zeros(gap), sound * random.uniform(0.5, 1)])
        noise = random.standard_normal(len(run)) * run.std() * 10 ** -random.uniform(1, 3.5)
        frames = encode(run + noise)
        yield from ((index, frames[place]) for index, place in places)


def _whitening(changes: np.ndarray) -> np.ndarray:
    """Returns the matrix that evens out the variances of `changes`, shrunk towards their mean."""
    variances, directions = np.linalg.eigh(changes.T @ changes / len(changes))
    return np.asarray(directions / np.sqrt(1 + variances / variances.mean()))


def _average(recordings: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the mean of aligned recordings, of their median length (Petitjean et al. 2011)."""
    template = sorted(recordings, key=len)[(len(recordings) - 1) // 2]
    for _ in range(2):
        template = _unit(np.sum([frames[align(template, frames)[1]] for frames in recordings], 0))
    return template


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
