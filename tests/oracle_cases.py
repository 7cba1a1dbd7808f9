"""The documents and settings of the files in vectors/oracles, which other programs have written."""

from helpers import ROOT

VECTORS = ROOT / "tests" / "vectors" / "oracles"
WIDE_MODEL = "google-bert/bert-base-multilingual-cased"
"""Its ids need 32 bits, and its tokenizer adds a start and an end itself."""
LENGTH = 16

TEXTS = [
    "The mill stands by the river. Its wheel turns all day, and the stones grind the wheat.",
    "Flour",
    "A cart comes at dawn. The miller weighs each sack twice, writes the figure in a book, and "
    "keeps a sixteenth for his work. Nobody has ever caught him cheating.",
    "Über dem Bach hängt Nebel. 水車が回る。",
    "In a dry summer the wheel stops.",
    "Bread needs flour, water and salt. It also needs time.",
]
SENTENCES = [
    ["It rains.", "The pond fills."],
    ["The gate opens.", "", "Water runs.", "It is loud."],
]
PROMPT = 3
"""In datatrove's files, so many characters of each text have no loss."""

MEGATRON_SETTINGS = {
    False: {},
    True: {"inter_document_masking": True, "eod_mask_loss": True},
    "positions": {"reset_position_ids": True, "eod_mask_loss": True},
    "mask": dict.fromkeys(
        ["reset_position_ids", "reset_attention_mask", "create_attention_mask", "eod_mask_loss"],
        True,
    ),
}
"""What each value of `isolate` is in Megatron's `GPTDatasetConfig`."""
