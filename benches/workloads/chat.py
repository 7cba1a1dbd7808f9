"""`chat`, as every contender must run it."""

import importlib.util
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTH, BATCH_SIZE = 4096, 8
STOP_ID, NEWLINE_ID = 2, 198


def template(name: str) -> str:
    """One of the templates in TRL's package. The peers take its `_training` twin, for the tags."""
    package = importlib.util.find_spec("trl")
    assert package and package.origin
    return (Path(package.origin).parent / "chat_templates" / f"{name}.jinja").read_text("utf-8")
