"""What a run tested: which chips did the work, in which formats, and whether mixed precision was on."""

from collections import Counter
from typing import Any

from minitensor._errors import users_line
from minitensor.core.formats import Format, float32
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.device import Device, Profile, shortens
from minitensor.ops.float8 import scaled_matmul


def short_float_of(call: Call) -> str | None:
    """The name of the short float in which the op's float32 products ran, if they did."""
    out = call.outputs[0]
    if not call.op.matrix or out._format is not float32 or not out._device.profile.short_float32:
        return None
    unit = out._device.unit_for("float32", call.op.switch)
    return unit.short.name if unit.short and shortens(unit) else None


def _is_chip(it: Profile, chip: Profile) -> bool:
    """A chip in another mode, such as ascend910b-saturate, is still that chip."""
    return f"{it.name}-".startswith(f"{chip.name}-")


class Coverage(Observer):
    """Counts the ops that compute. Casts, moves and the steps inside a derivative are left out."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[Device, Format]] = Counter()
        self.firsts: dict[Device, tuple[str, str, int]] = {}  # op, file and line; a product's if there is one
        self.products: set[Device] = set()
        self.trained: set[Device] = set()  # those with a product that takes a gradient
        self.asked: dict[tuple[str | None, str | None], tuple[str, int]] = {}
        self.short_products: Counter[str] = Counter()  # by the name of the format that they took
        self._narrowed = False

    def on_op(self, call: Call) -> None:
        op, out = call.op, call.outputs[0]
        if op.moves or (mode := current_mode()).derivative_of or (op.name == "cast" and mode.node is None):
            return
        device = out._device
        self.counts[device, out._format] += 1
        if device not in (self.products if op.matrix else self.firsts):
            self.firsts[device] = op.name, *users_line()
        if op is scaled_matmul:
            self.short_products["float8"] += 1
        elif op.matrix:
            if short := short_float_of(call):
                self.short_products[short.upper()] += 1
            self.products.add(device)
            self._narrowed |= out._format is float32 and device.matrix_unit.float32_as != "float32"
            if out._node is not None:
                self.trained.add(device)

    def on_autocast(self, kind: str | None, off: str | None) -> None:
        if (kind, off) not in self.asked:
            self.asked[kind, off] = users_line()

    def by_device(self) -> list[dict[str, Any]]:
        """As plain data, the busiest first."""
        rows: dict[Device, dict[str, int]] = {}
        for (device, format), count in self.counts.most_common():
            rows.setdefault(device, {})[format.name] = count
        ranked = sorted(rows.items(), key=lambda row: (row[0] not in self.products, -sum(row[1].values())))
        return [{"device": it.place._label, "chip": it.profile.name, "ops": ops} for it, ops in ranked]

    def off_chip(self, chip: Profile, *, any_part: bool = False) -> Device | None:
        """Where the work ran, if `chip` did none of it or none of its products.

        Data is prepared on the host in any script. With `any_part`, it counts too if another accelerator
        ran anything, or the host a product that is trained.
        """
        others = [it for it in self.firsts if not _is_chip(it.profile, chip)]
        if len(others) == len(self.firsts) or self.products <= set(others):
            strays = others if len(others) == len(self.firsts) else list(self.products)
        else:
            strays = []
        if any_part:
            strays += [it for it in others if it in self.trained or not it.place.is_cpu_place()]
        return max(strays, key=self.products.__contains__, default=None)

    def used_halves(self) -> bool:
        return any(format.is_narrow for _, format in self.counts) or "float8" in self.short_products

    def why_amp_was_off(self, has_scaler: bool) -> tuple[str, tuple[str, int] | None] | None:
        """The reason, and its line, if the script asked for mixed precision and got none."""
        if self.used_halves() or not self.counts:
            return None
        busiest = self.by_device()[0]["device"]
        reasons: list[tuple[str, tuple[str, int] | None]] = []
        for (kind, off), line in self.asked.items():
            if off is None and kind in (None, busiest.partition(":")[0]):
                return None  # it was on, and chose float32 for all these ops
            named = "cuda" if kind == "gpu" else kind
            reasons.append((off or f"autocast names {named!r}, but the work ran on {busiest}", line))
        if has_scaler and not self._narrowed and not reasons:
            reasons.append(("a scaler was used, but no op ran inside an autocast block", None))
        # Scripts switch it off on purpose for some parts, so any other reason comes first.
        return min(reasons, key=lambda reason: "was given" in reason[0], default=None)
