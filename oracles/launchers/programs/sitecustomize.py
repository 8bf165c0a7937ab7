"""Python imports this at its start. It spares each DeepSpeed rank a minute of compiling C++."""

import os
import sys

if "LOCAL_RANK" in os.environ and "WITH_DEEPSPEED" in os.environ:
    import deepspeed.comm.torch  # noqa: F401

    sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
