"""Makes the tiny random checkpoints in comet/, and COMET's own scores under them.

Run it in an environment of its own, since unbabel-comet needs numpy 1 and transformers 4:

    pip install unbabel-comet==2.2.7 "setuptools<80"
    python tests/metrics/neural/make_comet_answers.py
"""

import json
import os
from importlib.metadata import version
from pathlib import Path

import pytorch_lightning as lightning
import torch
import transformers
import yaml
from comet import load_from_checkpoint
from comet.models import ReferencelessRegression, RegressionMetric, UnifiedMetric

SOURCE = "the museum is closed on monday"
TEXTS = [
    "das museum ist montags zu",
    "am montag bleibt das museum geschlossen",
    "ja",
    "",
    "ein <pad> und ein </s> im text",
    "viel zu lang " * 9 + "und noch mehr",
]
KIWI = {"input_segments": ["mt", "src"], "word_layer": 2}
MODELS = {
    "like-wmt22": (RegressionMetric, {"layer_transformation": "sparsemax", "layer_norm": False}),
    "like-wmt20": (RegressionMetric, {"final_activation": "Sigmoid"}),
    "one-layer": (RegressionMetric, {"layer": 1, "pool": "max"}),
    "like-wmt20-qe": (ReferencelessRegression, {}),
    "like-kiwi": (UnifiedMetric, KIWI | {"layer_norm": False}),
    "like-kiwi-xl": (UnifiedMetric, KIWI | {"encoder_model": "XLM-RoBERTa-XL"}),
}


def make_encoder():
    """Writes a tokeniser of single letters and a few words, and an encoder's configuration."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    pieces = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        *"▁abcdeghijlmnorstuvxyz",
        "▁museum",
        "▁das",
        "<mask>",
    ]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    transformers.XLMRobertaTokenizerFast(tokenizer_object=backend).save_pretrained("encoder")
    transformers.XLMRobertaConfig(
        vocab_size=len(pieces),
        hidden_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=8,
        max_position_embeddings=82,
    ).save_pretrained("encoder")


def make_model(name, kind, options):
    model = kind(
        pretrained_model="encoder", hidden_sizes=[6, 4], load_pretrained_weights=False, **options
    )
    with torch.no_grad():
        # Large biases would drown out the texts.
        for key, parameter in model.named_parameters():
            is_scale = key.lower().endswith(("norm.weight", "gamma"))
            parameter.normal_(float(is_scale), 0.1 if is_scale or key.endswith("bias") else 0.4)
        if model.layerwise_attention:  # sparsemax leaves out the second
            scores = zip(model.layerwise_attention.scalar_parameters, [0.4, -1, 0.1], strict=True)
            for parameter, score in scores:
                parameter.fill_(score)
    trainer = lightning.Trainer(logger=False)
    trainer.strategy.connect(model)
    trainer.save_checkpoint(path := f"{name}/checkpoints/model.ckpt", weights_only=True)
    patch = {"layer_transformation": "sparsemax_patch"} if name == "like-kiwi" else {}
    Path(name, "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams) | patch))
    return load_from_checkpoint(path)


def scores(model):
    samples = [{"src": SOURCE, "mt": text} for text in TEXTS]
    if model.requires_references():
        samples = [sample | {"ref": text} for sample in samples for text in TEXTS]
    return model.predict(samples, gpus=0, progress_bar=False, num_workers=0).scores


if __name__ == "__main__":
    (folder := Path(__file__).parent / "comet").mkdir(exist_ok=True)
    os.chdir(folder)
    torch.manual_seed(0)
    make_encoder()
    answers = {"unbabel-comet": version("unbabel-comet"), "source": SOURCE, "texts": TEXTS}
    answers["scores"] = {name: scores(make_model(name, *MODELS[name])) for name in MODELS}
    Path("answers.json").write_text(json.dumps(answers) + "\n")
