"""A user's own trainer: it runs until it is told to save, and finishes once it has resumed."""

import os
import signal
import time
from pathlib import Path

checkpoint = Path(os.environ["CHECKPOINT_DIR"], "step")
if checkpoint.exists():
    print("resumed from", checkpoint.read_text())
else:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    signal.sigwait([signal.SIGTERM])
    time.sleep(3)  # a save takes a while, and the script must not requeue the job before its end
    checkpoint.parent.mkdir()
    checkpoint.write_text("the last step")
