"""Transcribing clips with Whisper, by consensus over its beam's lattice or its samples."""

import os
import zlib
from collections.abc import Iterable
from typing import Any

import torch
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from forestmbr.core.errors import InputError, SetupError, warn
from forestmbr.core.options import documented
from forestmbr.nmt.adapter import TransformersModel
from forestmbr.nmt.clips import Clip, check_clip, key_of, place_of, read_clip
from forestmbr.nmt.defaults import BEAM, EPSILON
from forestmbr.nmt.sampling import epsilon_samples
from forestmbr.nmt.spelling import Spelling
from forestmbr.nmt.spoken_words import decide
from forestmbr.nmt.transcribing import Transcribing
from forestmbr.nmt.translation import Translation


@documented(Transcribing)
def transcribe(
    model: Any, processor: Any, clips: Iterable[Clip], **options: Any
) -> list[Translation]:
    """Transcribe clips of up to 30 seconds with a loaded Whisper model, on its device.

    Each result has ``.text``, ``.history`` or ``.samples``, and a ``.decision`` whose
    ``confidences`` go with ``text.split()``. Its id is the file's stem, or else the position.

    Args:
        processor: The model's ``WhisperProcessor``.
        clips: Files, or pairs of samples and their rate, as ``soundfile.read`` returns them.
    """
    if isinstance(clips, str | os.PathLike):
        raise InputError("clips are a list of files, not one")
    transcriber, clips = Transcriber(model, processor, Transcribing(**options)), list(clips)
    for position, clip in enumerate(clips):
        check_clip(clip, position)
    return [transcriber(clip, position) for position, clip in enumerate(clips)]


class Transcriber:
    def __init__(self, model: Any, processor: Any, how: Transcribing) -> None:
        if model.config.model_type != "whisper" or not hasattr(processor, "feature_extractor"):
            raise SetupError("transcribing needs a Whisper model and its WhisperProcessor")
        self._model, self._extractor, self._how = model, processor.feature_extractor, how
        self._spelling, settings = Spelling(processor.tokenizer), model.generation_config
        if not hasattr(settings, "no_timestamps_token_id"):
            raise SetupError("this checkpoint lacks Whisper's generation_config.json")
        self._languages = settings.lang_to_id if getattr(settings, "is_multilingual", False) else {}
        self._language = self._language_token(how.language)
        room = model.config.max_target_positions - (4 if self._languages else 2)
        self._limit = how.max_new_tokens or room
        if self._limit > room:
            raise SetupError(f"max_new_tokens must be at most this model's {room}")

    def __call__(self, clip: Clip, position: int) -> Translation:
        how, spelling, place = self._how, self._spelling, place_of(clip, position)
        sound = read_clip(clip, position, self._extractor.sampling_rate)
        if len(sound) > self._extractor.n_samples:
            raise InputError(
                f"{place}: this model hears {self._extractor.chunk_length} s at a time"
            )
        beam = 1 if how.samples else how.beam or BEAM
        options = {"num_beams": beam, "max_new_tokens": self._limit, "max_length": None}
        model = TransformersModel(self._model, spelling, self._inputs(sound), **options)
        if how.samples:
            (samples,) = epsilon_samples(
                model,
                [(how.seed or 0) << 32 | zlib.crc32(sound.tobytes())],
                samples=how.samples,
                epsilon=how.epsilon or EPSILON,
                units=spelling.units,
                tidy_spaces=spelling.tidy_spaces,
            )
            found, listed = Translation(decide(samples, how), samples=samples), samples
        else:
            (history,) = model.search(resumable=False)
            history.id = key_of(clip, position)  # for warnings
            found, listed = Translation(decide(history, how), history), history.candidates()
        assert listed.lengths is not None
        if listed.lengths[0] >= self._limit:
            warn(f"{place}: the output reached max_new_tokens, {self._limit}, and is cut")
        return found.named(key_of(clip, position))

    @torch.no_grad()
    def _inputs(self, sound: Any) -> dict[str, Any]:
        """Encode a clip, and ask for its transcript without timestamps."""
        model, rate = self._model, self._extractor.sampling_rate
        features = self._extractor(sound, sampling_rate=rate, return_tensors="pt").input_features
        encoded = model.get_encoder()(features.to(model.dtype).to(model.device), return_dict=True)
        settings = model.generation_config
        prompt = [settings.decoder_start_token_id, settings.no_timestamps_token_id]
        if self._languages:
            language = self._language or int(model.detect_language(encoder_outputs=encoded)[0])
            prompt[1:1] = language, settings.task_to_id["transcribe"]
        return {"encoder_outputs": encoded, "decoder_input_ids": torch.tensor([prompt])}

    def _language_token(self, language: str | None) -> int | None:
        if language is None:
            return None
        code = TO_LANGUAGE_CODE.get(language.lower(), language.lower())
        if not self._languages and code != "en":
            raise SetupError(f"this model knows only English, and not {language!r}")
        if self._languages and f"<|{code}|>" not in self._languages:
            raise SetupError(
                f"the model has no language {language!r}; give a code such as en or de"
            )
        return self._languages.get(f"<|{code}|>")
