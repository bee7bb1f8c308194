"""What is wrong inside a wheel."""

SENTENCES = {
    "unusable": "{name} is not a usable wheel: {fault}.",
    "unusable.hint": "Download it again, or check that the path or URL is the wheel itself.",
}
