"""Embed passages of PostgreSQL's manual, as CSV rows of (page, body, embedding), for embeddings.md.

    pip install beautifulsoup4 huggingface_hub onnxruntime 'tokenizers>=1'
    python embed_manual.py /usr/share/doc/postgresql-doc-15/html > passages.csv

The manual is © The PostgreSQL Global Development Group, under the PostgreSQL Licence. The model is
sentence-transformers/all-MiniLM-L6-v2 (Apache 2.0), in Xenova's ONNX build.
"""

import csv
import random
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from bs4 import BeautifulSoup
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
PASSAGES = 4000
BATCH = 32


def read_passages(folder: Path) -> list[tuple[str, str]]:
    """Distinct paragraphs, each with its page. The release notes repeat themselves, so they are left out."""
    pages = {}
    for path in sorted(folder.glob("*.html")):
        if not path.name.startswith("release"):
            for paragraph in BeautifulSoup(path.read_bytes(), "html.parser").find_all("p"):
                pages[" ".join(paragraph.get_text().split())] = path.stem
    return [(page, body) for body, page in pages.items() if 200 <= len(body) <= 600]


def embed(
    session: onnxruntime.InferenceSession, tokenizer: CompiledTokenizer, texts: list[str]
) -> np.ndarray:
    """The mean over each text's tokens, at unit length."""
    encoded = tokenizer.encode_batch(texts)
    ids, mask = np.array([e.ids for e in encoded]), np.array([e.attention_mask for e in encoded])
    tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
    sums = (tokens * mask[:, :, None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.truncation = Truncation(max_length=256)
    tokenizer.padding = Padding()
    compiled = tokenizer.compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    # By length, so that a batch needs little padding.
    passages = sorted(
        random.Random(0).sample(read_passages(Path(sys.argv[1])), PASSAGES), key=lambda p: len(p[1])
    )
    writer = csv.writer(sys.stdout)
    for start in range(0, len(passages), BATCH):
        batch = passages[start : start + BATCH]
        for passage, row in zip(batch, embed(session, compiled, [body for _, body in batch]), strict=True):
            writer.writerow([*passage, f"[{','.join(f'{x:.7g}' for x in row)}]"])


if __name__ == "__main__":
    main()
