"""Words that agree with a number."""


def counted(number: int, one: str, several: str | None = None) -> str:
    """`counted(2, "pod")` is "2 pods". A verb needs both forms: `counted(2, "pod is", "pods are")`."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"
