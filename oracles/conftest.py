import os

# On a CPU, importing bitsandbytes asks the Hub for a kernel.
os.environ["HF_HUB_OFFLINE"] = "1"
