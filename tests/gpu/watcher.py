"""Watching what torch is asked to do, which shows with no GPU how one would be used."""

import weakref
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Watcher(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.uploads, self.strays = 0, 0, Counter()
        self.bytes = self.peak_bytes = 0
        self._seen = weakref.WeakSet()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        given, made = (
            [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]
            for values in ((args, kwargs), result)
        )
        self.calls += not function.is_view
        # A shape may be on the host. Any other tensor there is copied, or is in the wrong place.
        on_host = [each for each in (*given, *made) if each.is_cpu]
        if function is torch.ops.aten._to_copy.default and on_host and not made[0].is_cpu:
            self.uploads += 1
        elif function is not torch.ops.aten.lift_fresh.default:
            is_mixed = len(on_host) < len(given) + len(made)
            if any(each.numel() > 8 or (is_mixed and each.ndim) for each in on_host):
                self.strays[str(function)] += 1
        old = {id(each.untyped_storage()) for each in given}
        for storage in (each.untyped_storage() for each in made):
            if id(storage) not in old and storage not in self._seen:
                self._seen.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size):
        self.bytes += size
        self.peak_bytes = max(self.peak_bytes, self.bytes)
