"""Standard streams that may be closed or lose their reader, which must never end a job."""

import errno
import functools
import os
from typing import Any, TextIO


@functools.lru_cache(4)  # tqdm keeps messages clear of a bar only if both go to the very same object
def forgiving(stream: TextIO | None, fault: type[OSError] = OSError) -> Any:
    """`stream`, but what it cannot take because of `fault` is dropped. Python gives None for a closed stream."""
    # The null device also fills the closed descriptor. Otherwise the next file opened would get C libraries' warnings.
    return _Forgiving(stream or open(os.devnull, "w", errors="ignore"), fault)  # noqa: PTH123


class _Forgiving:
    def __init__(self, stream: TextIO, fault: type[OSError]) -> None:
        self._stream, self._fault = stream, fault

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            if not isinstance(error, self._fault) and error.errno != errno.EINVAL:  # Windows' word for a broken pipe
                raise
            # What is left in the buffer would fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)
