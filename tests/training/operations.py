"""Watching torch's operations on the CPU, for what they would do on a GPU."""

from contextlib import ExitStack

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

COPIES_TO_THE_HOST = {"cpu", "tolist", "numpy", "__array__", "__repr__", "__format__"}
"""On the CPU these do nothing that the dispatcher sees."""
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
NEED_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Operations(ExitStack):
    """The operations inside a block, including those of backward passes."""

    def __enter__(self):
        self.names, self.dtypes = set(), set()
        self.waits = set()
        """The names of those for which the host would wait until a GPU had caught up."""
        self.enter_context(_Methods(self))
        self.enter_context(_Kernels(self))
        return self


class _Methods(TorchFunctionMode):
    def __init__(self, seen):
        super().__init__()
        self._seen = seen

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        if getattr(function, "__name__", None) in COPIES_TO_THE_HOST:
            self._seen.waits.add(function.__name__)
        return function(*arguments, **(keywords or {}))


class _Kernels(TorchDispatchMode):
    def __init__(self, seen):
        super().__init__()
        self._seen = seen

    def __torch_dispatch__(self, function, _types, arguments=(), keywords=None):
        name = function.overloadpacket.__name__
        if name in INDEXING:
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        else:
            waits = NEED_VALUES & set(function.tags)
        if waits:
            self._seen.waits.add(name)
        self._seen.names.add(name)
        result = function(*arguments, **(keywords or {}))
        if isinstance(result, torch.Tensor):
            self._seen.dtypes.add(result.dtype)
        return result
