"""An offline estimate of o200k tokens."""


def estimate_tokens(text: str) -> int:
    """Estimate how many o200k tokens `text` takes."""
    return -(-len(text) // 4)
