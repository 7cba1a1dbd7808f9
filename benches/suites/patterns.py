"""Today's tokenizers alone, as `tokenizers.py` measures the older families."""

from functools import partial

from benches.harness.bench import Bench
from benches.harness.outcome import Outcome
from benches.suites import tokenizers
from benches.suites.tokenizers import Family
from benches.workloads import vocabularies
from benches.workloads.text import LANGUAGES

PEERS = ("fastokens",)
"""gigatoken, splintr and `tokenizers` 1.0 are all slower on these."""
FAMILIES = {
    "o200k": Family("o200k", "o200k", PEERS),
    "tekken": Family("Tekken", "tekken", PEERS),
    "deepseek": Family("DeepSeek", "deepseek", PEERS),
    "qwen3.5": Family("Qwen 3.5", "qwen3.5", PEERS),
    "kimi": Family("Kimi", "kimi", PEERS),
    "clip": Family("CLIP", "clip", PEERS, PEERS),
    "unknown": Family(
        "An unknown pattern", "nanochat", ("tokenizers 0.23",), ("tokenizers 0.23",), target=10
    ),
}


def measure(family: Family, language: str, bench: Bench) -> Outcome:
    return tokenizers.race(family, str(vocabularies.tokenizer_json(family.model)), language, bench)


ROWS = {
    f"{name}/{language.lower()}": partial(measure, family, language)
    for language in LANGUAGES
    for name, family in FAMILIES.items()
}
