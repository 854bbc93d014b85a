"""COMET's side of benchmarks.pretrained, which runs this in an environment with unbabel-comet.

Arguments: a folder for the checkpoint. Reads a source and samples as JSON, and prints the gains and
the CPU seconds of comet-mbr's own functions, which also encode each text once.
"""

import json
import sys
import time
from pathlib import Path

import pytorch_lightning as lightning
import torch
import yaml
from comet.cli.mbr import build_embeddings, mbr_decoding
from comet.models import RegressionMetric


def checkpoint(folder):
    """Write one like wmt22-comet-da, but on XLM-R base and with a random head."""
    torch.manual_seed(0)
    model = RegressionMetric(
        pretrained_model="FacebookAI/xlm-roberta-base",
        layer_transformation="sparsemax",
        layer_norm=False,
    )
    trainer = lightning.Trainer(logger=False)
    trainer.strategy.connect(model)
    trainer.save_checkpoint(folder / "checkpoints" / "model.ckpt", weights_only=True)
    (folder / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))
    return model.eval()


if __name__ == "__main__":
    model, (source, samples) = checkpoint(Path(sys.argv[1])), json.load(sys.stdin)
    build_embeddings(["warm"], ["up"], model, 32)
    start = time.process_time()
    origin, vectors = build_embeddings([source], samples, model, 32)
    others = mbr_decoding(origin, vectors[None], model)[0]
    seconds = time.process_time() - start
    # comet-mbr leaves out each text's score against itself, which forestmbr counts.
    own = model.estimate(origin.expand_as(vectors), vectors, vectors).score
    print(json.dumps([((others * (len(samples) - 1) + own) / len(samples)).tolist(), seconds]))
