"""N-gram models as dictionaries, and their scores by the definition of back-off."""

import math
import random


def arpa(model):
    """Spell ``{words: (log probability, back-off weight)}`` as a file."""
    orders = range(1, max(map(len, model)) + 1)
    lines = ["\\data\\", *(f"ngram {n}={sum(len(g) == n for g in model)}" for n in orders)]
    for order in orders:
        lines += ["", f"\\{order}-grams:"]
        for words, (log_prob, backoff) in model.items():
            if len(words) == order:
                lines.append(f"{log_prob}\t{' '.join(words)}" + f"\t{backoff}" * bool(backoff))
    return "\n".join([*lines, "", "\\end\\", ""])


def random_model(seed, order, words, *, holes):
    """Each order has some extensions of the last. Holes are n-grams dropped afterwards."""
    rng = random.Random(seed)
    words, share = ["<s>", "</s>", *words], rng.choice([0.3, 0.6])
    ngrams = level = [(word,) for word in words]
    for _ in range(order - 1):
        level = [(*start, w) for start in level for w in words[1:] if rng.random() < share]
        ngrams = ngrams + level
    ngrams = [each for each in ngrams if len(each) == 1 or rng.random() >= holes]
    rng.shuffle(ngrams)
    top = max(map(len, ngrams))
    return {
        each: (-rng.randrange(200) / 64, rng.choice([0, -1.5, -0.125, 0.25]) * (len(each) < top))
        for each in ngrams
    }


def log_prob(model, words):
    """The natural-log probability of a sentence, which may spell its own markers."""
    words = list(words[1:] if tuple(words[:1]) == ("<s>",) else words)
    words += ["</s>"] * (words[-1:] != ["</s>"])
    known = ["<s>", *(word if (word,) in model else "<unk>" for word in words)]
    model = {("<unk>",): (-100, 0)} | model

    def backed_off(ngram):
        if ngram in model:
            return model[ngram][0]
        return model.get(ngram[:-1], (0, 0))[1] + backed_off(ngram[1:])

    return math.log(10) * sum(backed_off(tuple(known[:n])) for n in range(2, len(known) + 1))
