"""Stands in for the code that ships with Perplexity's contextual models.

It has their documented interface and traps around a toy network, so it proves the plumbing only.
`tiny_contextual.build` copies this file into a checkpoint.
"""

import numpy as np
import torch
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedModel

SEPARATOR = "<|chunk_sep|>"


class ContextualConfig(PreTrainedConfig):
    model_type = "pplx_contextual_qwen3_5"


class Base(PreTrainedModel):
    config_class = ContextualConfig

    def __init__(self, config):
        super().__init__(config)
        self.tokens = torch.nn.Embedding(config.vocab_size, 64)
        self.contextual_projection = torch.nn.Linear(64, config.width, bias=False)
        self.tokenizer = None
        self.post_init()

    def _init_weights(self, module):
        pass

    def read(self, chunks):
        """Each chunk's token ids. A separator inside a chunk splits it."""
        if isinstance(chunks, str):
            raise TypeError("expected a list of chunks")
        if self.tokenizer is None:
            self.tokenizer = AutoTokenizer.from_pretrained(
                self.config._name_or_path, revision=self.config._commit_hash, trust_remote_code=True
            )
        return self.tokenizer(SEPARATOR.join(chunks).split(SEPARATOR))["input_ids"]

    @torch.no_grad()
    def head(self, chunks, shift=0.0):
        means = torch.stack([self.tokens(torch.tensor(ids)).mean(0) for ids in chunks])
        states = means + 0.3 * means.mean(0) + shift
        return (self.contextual_projection(states).float().tanh() * 127).round().numpy()


class PPLXQwen3ContextualModel(Base):
    """v1: no query call, and long input is cut without a word."""

    def __init__(self, config):
        super().__init__(config)
        # Without `trust_remote_code`, which makes transformers ask on the terminal.
        self.tokenizer = AutoTokenizer.from_pretrained(config._name_or_path)

    def encode(self, documents, batch_size=32, quantization="int8"):
        encoded = []
        for chunks in map(self.read, documents):
            fits = np.cumsum([len(ids) + 1 for ids in chunks]) <= self.config.document_length
            encoded.append(self.head(chunks[: max(fits.sum(), 1)]).astype(np.int8))
        return encoded


class PplxContextualModel(Base):
    """v2: long input raises, and queries have a call of their own."""

    def encode(self, documents, batch_size=32, shift=0.0):
        read = list(map(self.read, documents))
        if any(sum(len(ids) + 1 for ids in d) + 4 > self.config.document_length for d in read):
            raise ValueError("input is longer than document_length")
        return [self.head(chunks, shift) for chunks in read]

    def encode_queries(self, queries, batch_size=32):
        return self.encode(queries, shift=0.02)

    def encode_images(self, images, chunks=8, batch_size=1):
        """A band is encoded as the word for its strongest colour."""
        pages = [np.array_split(np.asarray(i), min(chunks, max(i.height // 32, 1))) for i in images]
        colours = [[("red", "green", "blue")[b.mean((0, 1)).argmax()] for b in p] for p in pages]
        return self.encode(colours)
