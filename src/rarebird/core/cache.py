"""What one round of learning leaves for the next."""

from collections import OrderedDict
from typing import Any


class LearningCache:
    """Give one to `learn` each time, and it revises its last model in place of starting afresh.

    It holds the quick recipe's weights and training features in memory: up to 2 GB at the normal
    effort. Its models also keep up to `search_bytes` of the features of what they search.
    """

    def __init__(self, search_bytes: float = 1e9) -> None:
        self.lesson: Any = None
        self._room = search_bytes
        self._features: OrderedDict[bytes, tuple[Any, object]] = OrderedDict()

    def features(self, key: bytes, user: object) -> Any:
        """None if they are not kept."""
        if key not in self._features:
            return None
        self._features[key] = self._features.pop(key)[0], user
        return self._features[key][0]

    def keep(self, key: bytes, features: Any, user: object) -> None:
        """A search never pushes out its own, or one of a large scene would find none next time."""
        while self._room < features.nbytes and self._features:
            if next(iter(self._features.values()))[1] is user:
                return
            self._room += self._features.popitem(last=False)[1][0].nbytes
        if self._room >= features.nbytes and key not in self._features:
            self._features[key], self._room = (features, user), self._room - features.nbytes
