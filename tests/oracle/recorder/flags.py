"""The defaults of Paddle's flags. They ship with the package, for `get_flags`."""

import contextlib
import json

# Not observed: only a CUDA build has these.
CUDA_ONLY = {
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_embedding_deterministic": 0,
    "FLAGS_gemm_use_half_precision_compute_type": False,
    "FLAGS_selected_gpus": "",
}


def write(paddle, folder):
    flags = dict(CUDA_ONLY)
    names = paddle.base.framework._global_flags().keys()
    for name in names:
        with contextlib.suppress(ValueError):  # a few are private
            flags |= paddle.get_flags(name)
    flags |= {name: "" for name in flags if name.endswith("_dir")}  # where this installation is
    (folder / "flags.json").write_text(json.dumps(flags, indent=0, sort_keys=True) + "\n", encoding="utf-8")
