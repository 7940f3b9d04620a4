"""ONNX files as their publishers exported them."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.zoo.cache import cached, zoo_directory
from bench.zoo.inputs import Inputs, phonemes, segmented_tokens

BERT_VOCABULARY = 30522


@dataclass(frozen=True)
class Published:
    """One file on the Hugging Face Hub, pinned by its digest."""

    name: str
    repository: str
    file: str
    sha256: str

    def path(self) -> Path:
        """Return the model's file, downloading it if need be."""
        target = zoo_directory() / "published" / f"{self.name}.onnx"
        return cached(target, self.sha256, self._download)

    def inputs(self, batch: int = 1, sequence: int = 128, seed: int = 0) -> Inputs:
        """Return seeded inputs for the model, by name."""
        if self.repository == PIPER:
            return phonemes(batch, sequence, seed)
        return segmented_tokens(BERT_VOCABULARY, batch, sequence, seed)

    def _download(self, target: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(self.repository, self.file), target)
        with target.open("rb") as stream:
            found = hashlib.file_digest(stream, "sha256").hexdigest()
        if found != self.sha256:
            raise RuntimeError(
                f"{self.repository}/{self.file} has changed: its SHA-256 is now {found}. "
                "Check the new file, then update bench/zoo/published.py."
            )


MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices"

PUBLISHED = {
    model.name: model
    for model in (
        Published(
            "xenova-minilm",
            MINILM,
            "onnx/model.onnx",
            "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        ),
        Published(
            "xenova-minilm-quantized",
            MINILM,
            "onnx/model_quantized.onnx",
            "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        ),
        Published(
            "piper-ljspeech",
            PIPER,
            "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
            "6f52a751e2349abe7a76735eb09dc1875298c77ea2342ffd2fef79ff81b87f22",
        ),
    )
}
