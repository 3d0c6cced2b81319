"""The parts of the names of topics and tf frames."""

import re
from itertools import takewhile
from operator import eq


def split_words(name: str) -> list[str]:
    """Return the runs of letters in lower case, so that "/iris" does not contain the word "ir"."""
    return re.findall("[a-z]+", name.lower())


def get_namespace(topic: str) -> str:
    """Return `topic` without its last component, with a slash at both ends."""
    return f"/{topic.lstrip('/')}".rpartition("/")[0] + "/"


def is_in_namespace(topic: str, namespace: str) -> bool:
    """Return whether `topic` is in a result of `get_namespace`, at any depth."""
    return get_namespace(topic).startswith(namespace)


def count_shared_components(topic: str, other_topic: str) -> int:
    """Return the length of the common prefix of two topics, in components."""
    components, other_components = (name.strip("/").split("/") for name in (topic, other_topic))
    return sum(takewhile(bool, map(eq, components, other_components, strict=False)))


def strip_transport(topic: str) -> str:
    """Return the base topic of image_transport."""
    return re.sub("/(compressed|compressedDepth)$", "", topic)
