"""What the daemon asks a worker, as lines of JSON, and what it is answered."""

from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Prepare(Struct, tag=True):
    """Answered with the model's name."""


class Embed(Struct, tag=True):
    """Answered with an `Embedded` for each."""

    texts: list[str]


class Query(Struct, tag=True):
    """Answered with a `Likeness` by entry."""

    text: str
    words: list[str]
    groups: list[int] | None
    candidates: list[int]


class Likeness(NamedTuple):
    cosine: float  # of the two texts
    whole: float  # the same, without what all the searched entries share
    by_word: float  # how well the entry's words stand in for the query's


class Reply(Struct, Generic[T]):
    answer: T | None = None
    fault: str | None = None


Question = Prepare | Embed | Query
