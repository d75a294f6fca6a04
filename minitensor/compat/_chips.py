"""`minitensor devices`: what each simulated chip can do, and how far that has been checked."""

from minitensor.device import Profile, profiles

_CHECKS = {
    "paddle": "Dtype rules match recordings of real Paddle. Nothing was run on a real chip.",
    "recordings": "As for paddle, and the matrix instruction matches bits recorded on the real chip.",
    "documents": "Follows the vendor's manuals and sources. Nothing was run on a real chip.",
}


def _row(profile: Profile) -> list[str]:
    formats = ["float16", *["bfloat16"] * profile.bfloat16, *["float8"] * profile.float8]
    overflow = "largest number" if profile.saturates else "inf"
    return [
        profile.name,
        ", ".join(filter(None, [*formats, profile.short_float32])) if profile.amp else "AMP stays off",
        f"{overflow}, and a flag" if profile.float_status else overflow,
        "recordings" if profile.tensor_cores else "documents" if profile.float_status else "paddle",
    ]


def describe_chips() -> str:
    rows = [["Device", "Formats", "Overflow gives", "Checked against"], *map(_row, profiles().values())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    notes = [
        f"{profile.name} runs float32 matmul and convolution in {profile.matmul_dtype}."
        for profile in profiles().values()
        if profile.matmul_dtype != "float32"
    ]
    intro = "Every device is simulated. Choose one with --device; gpu is the default."
    legend = [f"{name + ':':12}{meaning}" for name, meaning in _CHECKS.items()]
    return "\n".join([intro, "", *table, "", *notes, "", *legend])
