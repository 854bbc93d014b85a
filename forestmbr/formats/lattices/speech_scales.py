"""The balance between a speech lattice's acoustic and language-model scores."""

from forestmbr.core.errors import InputError
from forestmbr.formats.options import Options


def speech_weights(options: Options, *, acoustic: float = 1.0, lm: float = 1.0) -> dict[str, float]:
    """The file's own weights, unless the options replace them."""
    if options.weights is not None and (options.acoustic_scale, options.lm_scale) != (None, None):
        raise InputError(
            "--weights replaces --acoustic-scale and --lm-scale; "
            "give the weights of 'acoustic' and 'lm' there instead"
        )
    return {
        "acoustic": acoustic if options.acoustic_scale is None else options.acoustic_scale,
        "lm": lm if options.lm_scale is None else options.lm_scale,
    }


def is_unscaled(options: Options) -> bool:
    """Whether nothing tempers the acoustic scores, which then leave one path all the mass."""
    return options.acoustic_scale is None and options.weights is None and options.scale == 1
