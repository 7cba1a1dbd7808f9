"""Finds which of a corpus's tokens the batches of `causal_lm` have held."""

from pathlib import Path

import numpy as np

import feedmill as fm
from benches.harness.bench import CheckError
from benches.workloads.text import GPT2, GPT2_EOS


class Documents:
    """The ids of each document of some shards, by its path and line."""

    def __init__(self, folder: Path) -> None:
        loader = fm.read(folder).encode(GPT2).keep("input_ids").load()
        self.ids: dict[tuple[str, int], bytes] = {}
        for record in loader:
            [[origin]] = loader.origins()
            self.ids[origin] = np.append(record["input_ids"], GPT2_EOS).astype(np.int32).tobytes()
        self.tokens = sum(map(len, self.ids.values())) // 4

    def unseen(self, loader: fm.Loader) -> float:
        """The part of the tokens that no batch of `loader` holds."""
        seen = {origin: np.zeros(len(ids) // 4, bool) for origin, ids in self.ids.items()}
        for batch in loader:
            rows = zip(batch["input_ids"], batch["attention_mask"], loader.origins(), strict=True)
            for ids, mask, origins in rows:
                ids = ids[: mask.sum()].astype(np.int32)
                pieces = np.split(ids, np.flatnonzero(ids[:-1] == GPT2_EOS) + 1)
                for origin, piece in zip(origins, pieces, strict=True):
                    start = self.ids[origin].find(piece.tobytes())
                    if start < 0:
                        raise CheckError(f"a row has tokens that {origin} lacks")
                    seen[origin][start // 4 :][: len(piece)] = True
        return 1 - sum(int(own.sum()) for own in seen.values()) / self.tokens
