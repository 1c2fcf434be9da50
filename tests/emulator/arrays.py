"""Device arrays held in NumPy. Like CuPy's, they refuse to mix with host arrays or with those
of another device, and they use up a pool, which keeps what they free."""

import threading
import weakref
from types import SimpleNamespace

import numpy as np


class OutOfMemoryError(MemoryError):
    pass


#: What the cards are like, and those of them on which the process has opened a context.
CARDS = SimpleNamespace(bytes=2**33, capability=(9, 0), opened=set())


def set_device(number):
    """Since CUDA 12 this opens a context, as does any work on the device."""
    current.device, current.has_context = number, True
    CARDS.opened.add(number)


class Device:
    """`cupy.cuda.Device`. Each thread has its own current device, and starts on 0 with no context."""

    def __init__(self, number=None):
        self.id = current.device if number is None else number

    def __enter__(self):
        current.outer = (*current.outer, current.device)
        if self.id != current.device:
            set_device(self.id)
        return self

    def __exit__(self, *_):
        *current.outer, previous = current.outer
        set_device(previous)


def free_on_card():
    return CARDS.bytes - sum(pool.used + pool.cached for pool in list(_pools))


class MemoryPool:
    """What one pool has cached is of no use to another."""

    def __init__(self):
        self.limit = self.used = self.cached = self.peak = 0
        _pools.add(self)

    def set_limit(self, size):
        self.limit = size

    def get_limit(self):
        return self.limit

    def used_bytes(self):
        return self.used

    def free_bytes(self):
        return self.cached

    def free_all_blocks(self):
        self.cached = 0

    def malloc(self, owner):
        set_device(current.device)
        if (self.limit and self.used + owner.nbytes > self.limit) or owner.nbytes > self.cached + free_on_card():
            raise OutOfMemoryError
        self.used += owner.nbytes
        self.cached = max(self.cached - owner.nbytes, 0)
        self.peak = max(self.peak, self.used)
        _owned[id(owner)] = current.device
        weakref.finalize(owner, self._free, id(owner), owner.nbytes)

    def _free(self, key, size):
        _owned.pop(key, None)
        self.used -= size
        self.cached += size


#: The device of each allocation.
_owned = {}
_pools = weakref.WeakSet()
DEFAULT_POOL = MemoryPool()


class _Current(threading.local):
    device, has_context, outer, pool = 0, False, (), DEFAULT_POOL


current = _Current()


def wrap(value):
    if isinstance(value, tuple | list):
        return tuple(wrap(item) for item in value)
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def unwrap(value):
    if isinstance(value, tuple | list):
        return type(value)(unwrap(item) for item in value)
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("A host array was passed where CuPy needs a device array.")
    if not isinstance(value, DeviceArray):
        return value
    if value.device.id != current.device:
        raise ValueError(f"An array on GPU {value.device.id} was used on GPU {current.device}.")
    return value.held


def on_device(function):
    def call(*args, **options):
        return wrap(function(*unwrap(args), **{name: unwrap(value) for name, value in options.items()}))

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, held):
        self.held = owner = held
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if id(owner) not in _owned:
            current.pool.malloc(owner)
        self.device = Device(_owned[id(owner)])

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        with np.errstate(all="ignore"):
            return on_device(getattr(ufunc, method))(*args, **options)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self.held, name)
        if callable(value):
            unwrap(self)
        if name == "tolist" or not (callable(value) or isinstance(value, np.ndarray)):
            return value
        return on_device(value) if callable(value) else wrap(value)

    def __getitem__(self, index):
        return wrap(unwrap(self)[unwrap(index)])

    def __setitem__(self, index, value):
        unwrap(self)[unwrap(index)] = unwrap(value)

    def __len__(self):
        return len(self.held)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self.held)

    def __float__(self):
        return float(self.held)

    def __int__(self):
        return int(self.held)

    def get(self, stream=None, out=None):
        return self.held.copy()

    def set(self, values, stream=None):
        self.held[...] = values
