"""Paddle's names for where a tensor lives."""

from ._profile import Profile


class Place:
    """Where a tensor lives: a device type and an index, such as gpu:0.

    Read one from `Tensor.place`, or make one with `CPUPlace`, `CUDAPlace` or `CustomPlace`.
    """

    _profile: Profile | None = None  # a tensor's place also knows which chip its "npu" is

    def __init__(self, kind: str, index: int = 0) -> None:
        self._kind, self._index = kind, index

    @property
    def _label(self) -> str:
        return "cpu" if self._kind == "cpu" else f"{self._kind}:{self._index}"

    def is_cpu_place(self) -> bool:
        """Whether this is the host."""
        return self._kind == "cpu"

    def is_gpu_place(self) -> bool:
        """Whether this is a simulated GPU."""
        return self._kind == "gpu"

    def is_custom_place(self) -> bool:
        """Whether this is a simulated NPU, or any other chip that Paddle would load as a plug-in."""
        return self._kind not in ("cpu", "gpu")

    def gpu_device_id(self) -> int:
        """The device's index."""
        return self._index

    def custom_device_type(self) -> str:
        """The device's type, such as "npu"."""
        return self._kind

    def is_xpu_place(self) -> bool:
        """False: there is no such simulated device."""
        return False

    is_cuda_pinned_place = is_ipu_place = is_xpu_place
    custom_device_id = get_device_id = gpu_device_id
    get_device_type = custom_device_type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self._label == other._label

    _equals = __eq__

    def __hash__(self) -> int:
        return hash(self._label)

    def __repr__(self) -> str:
        return f"Place({self._label})"


class CPUPlace(Place):
    """The host, where Paddle keeps AMP off."""

    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPinnedPlace(CPUPlace):
    """The host, all of whose memory counts as pinned."""


class CUDAPlace(Place):
    """The simulated GPU with this index."""

    def __init__(self, id: int = 0) -> None:
        super().__init__("gpu", id)


class CustomPlace(Place):
    """The simulated plug-in device of this type and index. NPUs are such devices.

    >>> paddle.to_tensor([1.0], place=paddle.CustomPlace("npu", 1)).place
    Place(npu:1)
    """

    def __init__(self, type: str, id: int = 0) -> None:
        super().__init__(type, id)
