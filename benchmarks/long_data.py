"""Seeded lattices and lists of any length, as from a recogniser of long recordings.

Words follow Zipf's law, so short n-grams repeat all through a text. Each generator takes the number
of words in a typical path.
"""

import functools

import numpy as np

import forestmbr as fm

VOCABULARY = 30_000
_LETTERS = "etaoinshrdlcumwfgypbvkjxqz"


@functools.cache
def vocabulary():
    """Distinct words by rank. The frequent ones are short, and the mean is about five letters."""
    random, words = np.random.default_rng(0), {}
    shares = 1 / np.arange(3, len(_LETTERS) + 3)
    while len(words) < VOCABULARY:
        length = 2 + random.poisson(0.45 * np.log(len(words) + 1))
        letters = random.choice(len(_LETTERS), length, p=shares / shares.sum())
        words["".join(_LETTERS[letter] for letter in letters)] = None
    return tuple(words)


def zipf_words(random, size):
    shares = 1 / np.arange(1, VOCABULARY + 1)
    return random.choice(VOCABULARY, size, p=shares / shares.sum())


def confusion_network(words, seed=0):
    """Slots of one to four arcs. In a third of those with a choice, one arc is empty."""
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 5, words)
    slots = np.repeat(np.arange(words), sizes)
    labels = zipf_words(random, len(slots))
    with_empty = (sizes > 1) & (random.random(words) < 1 / 3)
    labels[np.cumsum(sizes)[with_empty] - 1] = -1
    scores = -random.exponential(2.0, len(slots))
    scores[np.cumsum(sizes) - sizes] /= 8
    return _lattice(slots, slots + 1, labels, scores)


def sausage(words, seed=0):
    """As Kaldi writes them: every slot may be empty, and every other one most likely is."""
    random = np.random.default_rng(seed)
    labels = zipf_words(random, (2 * words, 3))
    labels[::2, 0] = labels[1::2, 2] = -1
    scores = -random.exponential([0.1, 3.0, 5.0], labels.shape)
    slots = np.arange(2 * words).repeat(3)
    return _lattice(slots, slots + 1, labels.ravel(), scores.ravel())


def pinched_lattice(words, seed=0):
    """Up to four states wide, with a state that every path passes about every eight words."""
    random = np.random.default_rng(seed)
    widths = np.where(random.random(words + 1) < 1 / 8, 1, random.integers(2, 5, words + 1))
    return _trellis(random, widths)


def wide_lattice(words, seed=0):
    """Always four states wide, so that only its ends are on every path."""
    return _trellis(np.random.default_rng(seed), np.full(words + 1, 4))


SHAPES = {
    "confusion": confusion_network,
    "sausage": sausage,
    "pinched": pinched_lattice,
    "wide": wide_lattice,
}


def noisy_copies(words, copies=32, error_rate=0.1, seed=0):
    """Texts that each substitute, drop or insert words of one hidden text, often alike."""
    random, names = np.random.default_rng(seed), np.array(vocabulary(), object)
    spoken, texts = zipf_words(random, (words, 4)), []
    for _ in range(copies):
        error = random.choice(4, words, p=[1 - error_rate, *error_rate * np.array([0.6, 0.2, 0.2])])
        mistaken = spoken[np.arange(words), random.integers(1, 4, words)]
        pairs = np.column_stack([np.where(error == 1, mistaken, spoken[:, 0]), mistaken])
        texts.append(" ".join(names[pairs[np.column_stack([error != 2, error == 3])]]))
    return texts


def union_of_systems(words, seed=0):
    """Four transcripts side by side, which share no state but the ends."""
    texts = noisy_copies(words, 4, 0.2, seed)
    return fm.union([fm.Candidates([text.split()]).to_forest() for text in texts])


def _trellis(random, widths):
    """Frames of states, with three words to choose from between two frames.

    Several arcs carry each word, so a string has very many paths. One arc in twenty skips a frame,
    so paths differ in length.
    """
    widths[[0, -1]] = 1
    firsts = np.cumsum(widths) - widths
    # Every state gets an arc in and an arc out, and as many again are drawn at random.
    counts = np.maximum(widths[:-1], widths[1:])
    frames = np.repeat(np.arange(len(counts)), counts)
    lanes = np.arange(len(frames)) - (np.cumsum(counts) - counts)[frames]
    skips = (random.random(len(frames)) < 0.1) & (widths[frames + 1] > 1)
    starts, ends = np.tile(frames, 2), np.concatenate([frames + 1, frames + 1 + skips])
    sources, targets = (
        firsts[side] + np.concatenate([lanes, random.integers(0, 12, len(lanes))]) % widths[side]
        for side in (starts, ends)
    )
    ranks = random.choice(3, len(starts), p=[0.6, 0.25, 0.15])
    labels = zipf_words(random, (len(counts), 3))[starts, ranks]
    scores = -random.exponential(1.0, len(starts)) - 0.7 * ranks - 2.0 * (ends - starts - 1)
    return _lattice(sources, targets, labels, scores)


def _lattice(sources, targets, labels, scores):
    """A lattice from state 0 to the highest. The label -1 is an empty arc."""
    spoken = labels >= 0
    used, ids = np.unique(labels[spoken], return_inverse=True)
    sides = np.column_stack([~sources, labels])
    sides[spoken, 1] = ids
    return fm.Forest.from_arrays(
        np.append(0, targets),
        np.append([0, 0], np.cumsum(1 + spoken)),
        sides[np.column_stack([np.ones_like(spoken), spoken])],
        [vocabulary()[word] for word in used],
        scores=np.append(0.0, scores),
    )
