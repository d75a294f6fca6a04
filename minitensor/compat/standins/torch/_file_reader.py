"""Reading torch's formats. A pickle describes tensors as views of storages, whose bytes lie outside it."""

import io
import pickle
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import ml_dtypes
import numpy as np

from minitensor._common.files.unpickling import CallersError, Plan
from minitensor._common.files.vocabulary import UnsupportedError
from minitensor._errors import warn
from minitensor.core.formats import FORMAT_OF
from minitensor.core.rounding import Array
from minitensor.device import Device

from ._conversion import channels_last, contiguous_format, preserve_format, strided
from ._device import HOST, device, resolve
from ._dtypes import TYPE_NAMES, DType, dtype_of
from ._file_layers import HOOK_FUNCTIONS
from ._file_names import TorchNames
from ._tensor import Size, Tensor
from .nn import Parameter
from .storage import UntypedStorage
from .version import _Version

_OLD_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_FIELDS = {name for kind in Tensor.__mro__ for name in getattr(kind, "__annotations__", ())}

# Dtypes that minitensor lacks, each with one that holds its values exactly.
_FLOAT8 = "e4m3fnuz", "e5m2fnuz", "e8m0fnu"
_WIDER = {np.dtype(getattr(ml_dtypes, f"float8_{name}")): np.dtype("float32") for name in _FLOAT8} | {
    np.dtype(narrow): np.dtype(wide)
    for narrow, wide in [("uint16", "int32"), ("uint32", "int64"), ("uint64", "int64")]
}

# What no tensor here can stand for, by a name that its pickle uses.
_LACKING = {
    "a complex tensor or dtype": "ComplexFloatStorage ComplexDoubleStorage complex32 complex64 complex128",
    "a quantized tensor": "_utils._rebuild_qtensor",
    "a sparse tensor": "_utils._rebuild_sparse_tensor",
    "a nested tensor": "_utils._rebuild_nested_tensor",
    "a tensor on the meta device": "_utils._rebuild_meta_tensor_no_storage",
    "a dtype of packed bits": "float4_e2m1fn_x2 bits1x8 bits2x4 bits4x2 bits8 bits16",
}


@dataclass
class Foreign:
    """A class or dtype that a file may use to describe a tensor, but that cannot be loaded by itself."""

    name: str
    dtype: np.dtype | None = None


def is_reserved(name: str) -> bool:
    """Whether an attribute is one that tensors work with, and not one that a user added."""
    return name in _FIELDS or name.startswith("__") or hasattr(Tensor, name)


def located(where: Any) -> Device:
    try:
        return resolve(where)
    except (RuntimeError, TypeError) as error:
        raise RuntimeError(f"torch.load: {error}. Pass map_location='cpu' to load onto the host.") from None


def _located(where: Any) -> Device:
    try:
        return located(where)
    except RuntimeError as error:
        raise CallersError from error


def representable(array: Array) -> Array:
    """The same values in a dtype that a tensor can have."""
    if array.dtype in FORMAT_OF:
        return array
    if array.dtype not in _WIDER or (array.dtype == np.uint64 and (array >= 2**63).any()):
        raise UnsupportedError(f"a tensor that needs {array.dtype}")
    warn(f"torch.load: minitensor has no {array.dtype}, so those values load as {_WIDER[array.dtype]}")
    return array.astype(_WIDER[array.dtype])


class _Untyped(UntypedStorage):
    key: str
    location: str


class _Builder:
    """The functions that a pickle may call. Each checks its arguments."""

    def __init__(self, read: Callable[[str], Any], map_location: Any, big_endian: bool = False) -> None:
        self._read, self._map_location, self._big_endian = read, map_location, big_endian
        self._flats: dict[tuple[str, np.dtype], Tensor] = {}

    def storage(self, identity: Any) -> Any:
        _, kind, key, location, _, *part_of_another = identity
        if any(part_of_another):
            raise UnsupportedError("a view of a storage, as torch wrote before 0.4")
        if not isinstance(kind, Foreign):
            raise pickle.UnpicklingError("it has something else where a storage belongs")
        if kind.dtype is None:  # the tensors on it say what its bytes mean
            storage = _Untyped._of(self._flat(key, location, np.dtype(np.uint8)))
            storage.key, storage.location = key, location
            return storage
        return self._flat(key, location, kind.dtype)

    def _flat(self, key: str, location: str, dtype: np.dtype) -> Tensor:
        if (key, dtype) not in self._flats:
            bits = np.frombuffer(self._read(key), f"{'>' if self._big_endian else '<'}u{dtype.itemsize}")
            flat = Tensor._wrap(representable(bits.astype(f"u{dtype.itemsize}").view(dtype)), HOST)
            self._flats[key, dtype] = self._placed(flat, location)
        return self._flats[key, dtype]

    def _placed(self, x: Tensor, location: str) -> Tensor:
        where = self._map_location
        if callable(where) and (moved := where(x, location)) is not None:
            return moved
        where = where.get(location) if isinstance(where, Mapping) else None if callable(where) else where
        return Tensor._wrap(x._array, _located(location if where is None else where))

    def _untyped(self, storage: _Untyped, *facts: Any) -> Tensor:
        """A tensor of one of the newer dtypes, whose storage is mere bytes."""
        dtype = facts[5]._format.storage if isinstance(facts[5], DType) else facts[5].dtype
        return _tensor(self._flat(storage.key, storage.location, dtype), *facts[:5], *facts[6:])

    def _npu_tensor(self, *facts: Any) -> Tensor:
        """torch_npu saves a host copy, and the layout that it had on the chip, which changes no value.

        As there, it returns to the current NPU unless `map_location` is a device.
        """
        x = _tensor(*facts[:6])
        if not isinstance(self._map_location, str | device):
            return Tensor._wrap(x._array, _located("npu"), x._memory).requires_grad_(x.requires_grad)
        return x

    def _from_host(self, data: Any, dtype: DType, location: str, requires_grad: bool) -> Tensor:
        """A tensor of a device that has no storages, saved as a host tensor or an array."""
        x = Tensor._wrap(representable(data.copy()), HOST) if type(data) is np.ndarray else _checked(data)
        return self._placed(x.to(dtype), location).requires_grad_(requires_grad)

    def vocabulary(self) -> TorchNames:
        names = {
            "_utils._rebuild_tensor": _tensor,
            "_utils._rebuild_tensor_v2": _tensor,
            "_utils._rebuild_tensor_v3": self._untyped,
            "_utils._rebuild_device_tensor_from_cpu_tensor": self._from_host,
            "_utils._rebuild_device_tensor_from_numpy": self._from_host,
            "_utils._rebuild_parameter": _parameter,
            "_utils._rebuild_parameter_with_state": _parameter,
            "nn.parameter.Parameter": _parameter,
            "_tensor._rebuild_from_type": self._typed,
            "_tensor._rebuild_from_type_v2": self._typed,
            "torch_version.TorchVersion": lambda text, state=None: _Version(text),
            "serialization._get_layout": _layout,
            "Size": Size,
            "device": device,
            "_C._VariableFunctionsClass": None,  # it only leads to its functions
            "storage.UntypedStorage": Foreign("storage.UntypedStorage"),
            **{f"{name}Storage": Foreign(name, format.storage) for format, name in TYPE_NAMES.items()},
            **{name: UnsupportedError(what) for what, names in _LACKING.items() for name in names.split()},
            **{dtype.name: Foreign(dtype.name, dtype) for dtype in _WIDER},
        }
        words = TorchNames(
            {
                **{f"torch.{name}": value for name, value in names.items()},
                **HOOK_FUNCTIONS,
                "torch_npu.utils.storage._rebuild_npu_tensor": self._npu_tensor,
                "torch_npu.npu._format.Format": int,
                "torch_npu._C.device": device,
            }
        )
        constants = *map(dtype_of, FORMAT_OF.values()), channels_last, contiguous_format, preserve_format
        words.values |= {prefix + repr(it): it for it in constants for prefix in ("", "torch.")}
        return words

    def _typed(self, function: Callable[..., Any], kind: Any, arguments: Any, attributes: Any) -> Tensor:
        """A tensor with attributes, such as `nn.Buffer` makes, or of a class that the caller has listed."""
        if function not in (_tensor, self._untyped, self._npu_tensor, self._from_host):
            raise pickle.UnpicklingError("it has something else where a tensor belongs")
        x = function(*arguments)
        if not issubclass(kind, Tensor):
            raise pickle.UnpicklingError("it has something else where a tensor's class belongs")
        return _with_attributes(Tensor._make_subclass(kind, x, x.requires_grad), attributes)


def vocabulary() -> TorchNames:
    """What a file may name."""
    return _Builder(lambda key: None, None).vocabulary()


def _layout(name: str) -> Any:
    if name != repr(strided):
        raise UnsupportedError(f"the layout {name}, of a sparse tensor or the like")
    return strided


def _checked(x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        raise pickle.UnpicklingError("it has something else where a tensor belongs")
    return x


def _tensor(
    storage: Tensor,
    offset: int,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    hooks: Any = None,
    flags: Any = None,
) -> Tensor:
    flat, size = _checked(storage)._array, storage.element_size()
    if not flat.flags.c_contiguous or min((offset, *shape, *strides)) < 0:
        raise pickle.UnpicklingError("a tensor has a negative size or stride, or no storage")
    if unknown := set(flags or ()) - {"neg", "conj"}:  # a real number is its own conjugate
        raise UnsupportedError(f"a tensor with the flag {min(unknown)!r}")
    if 0 in shape:
        array = np.zeros(shape, flat.dtype)
    elif offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) >= flat.size:
        raise pickle.UnpicklingError(f"a tensor reaches past the {flat.size} elements of its storage")
    else:
        array = np.ndarray(shape, flat.dtype, flat.view("u1"), offset * size, [n * size for n in strides])
    if flags and flags.get("neg"):  # torch negates such a view as it is read
        return storage._like(np.asarray(-array)).requires_grad_(requires_grad)
    return Tensor._wrap(array, storage._device, storage._memory).requires_grad_(requires_grad)


def _parameter(data: Tensor, requires_grad: bool = True, hooks: Any = None, attributes: Any = None) -> Tensor:
    return _with_attributes(Parameter(data, requires_grad), attributes)


def _with_attributes(x: Tensor, attributes: Any) -> Tensor:
    for name, value in dict.items(attributes or {}):
        if is_reserved(name):
            raise UnsupportedError(f"a tensor with a {name!r} of its own")
        vars(x)[name] = value
    return x


def is_old_format(head: bytes) -> bool:
    """Whether a file begins as torch's did before 1.6: with a pickle of one long number."""
    return head.startswith(pickle.PROTO) and _OLD_MAGIC in head


def read_zip(file: BinaryIO, name: str, map_location: Any, encoding: str) -> tuple[Any, Collection[str]]:
    """The checkpoint, and the names in its pickle."""
    archive = zipfile.ZipFile(file)
    records = {info.filename.partition("/")[2]: info for info in archive.infolist()}
    if "data.pkl" not in records or "constants.pkl" in records:
        raise zipfile.BadZipFile("it is another kind of archive, such as TorchScript")

    def read(record: str) -> bytes:
        if getattr(records[record], "CRC", None) == 0:  # as `set_crc32_options(False)` leaves it
            del records[record].CRC
        return archive.read(records[record])

    order = read("byteorder") if "byteorder" in records else b"little"
    if order not in (b"little", b"big"):
        raise zipfile.BadZipFile(f"its byte order is {order!r:.40}")
    builder = _Builder(lambda key: read(f"data/{key}"), map_location, order == b"big")
    plan = Plan(io.BytesIO(read("data.pkl")), name, encoding)
    return plan.build(builder.vocabulary(), builder.storage), plan.names


def read_old_format(
    file: BinaryIO, name: str, map_location: Any, encoding: str
) -> tuple[Any, Collection[str]]:
    """Three pickles of header, the checkpoint's, one of the storages' keys, and then the storages."""
    *_, plan, keys = (Plan(file, name, encoding) for _ in range(5))
    data: dict[str, bytes] = {}
    builder = _Builder(data.__getitem__, map_location)
    words = builder.vocabulary()
    with plan.naming_the_file():
        sizes = {key: (kind.path, int(count)) for _, kind, key, _, count, *_ in plan.outside}
        for key in keys.build(words):
            kind, count = sizes[key]
            size = count * getattr(getattr(words.functions.get(kind), "dtype", None), "itemsize", 1)
            if isinstance(error := words.functions.get(kind), UnsupportedError):
                raise error
            if int.from_bytes(file.read(8), "little") == count:
                data[key] = file.read(size)
            if key not in data or len(data[key]) != size:
                raise EOFError(f"in storage {key}")
    return plan.build(words, builder.storage), plan.names
