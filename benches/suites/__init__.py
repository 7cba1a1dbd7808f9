"""Each module takes one kind of measurement and returns it as Markdown."""
