"""The unit that stands beside each cell of a workbook."""

import re

from sixnd import units
from sixnd.formula import Figure

_BY_KIND = {
    units.SHARE: "%",
    units.BYTES: "bytes, shown in GB",
    units.GPU_BYTES: "bytes, shown in GB",
}
# For the kinds that say too little: a count, a ratio, a price. The first match holds.
_BY_NAME = {
    "failure_rate": "per 1,000 days of 8 GPUs",
    "checkpoint_bytes_per_param": "bytes per parameter",
    "tokens_per_param": "tokens per parameter",
    "flops_per_token": "FLOPs per token",
    "gpus_per_node": "GPUs per node",
    "servers_per_rack": "servers per rack",
    "global_batch": "sequences",
    "spare_deviations": "standard deviations",
    "fees": "$, once",
    "units_per_node_hour": "units per node-hour",
    "epochs": "passes",
    "pue|node_overhead|oversubscription|.*_ratio": "times",
    ".*price_per_gpu_hour|.*_per_gpu_hour": "$ per GPU-hour",
    ".*price_per_node_hour": "$ per node-hour",
    "price_per_node_month": "$ per node-month",
    "storage_price": "$ per TB-month",
    "storage_purchase_price": "$ per TB",
    "colocation_price": "$ per kW-month",
    "electricity_price": "$ per kWh",
    "gpu_price": "$ per GPU",
    ".*_price": "$ each",
    ".*_usd_per_(hour|day|year)": r"$ per \1",
    ".*params": "parameters",
    ".*tokens.*|seq_len|mean_len": "tokens",
    ".*gpus.*|domain_size": "GPUs",
    ".*nodes.*|spares_for_cover": "servers",
    "checkpoints_kept": "checkpoints",
    ".*(examples|steps|homes|jobs|racks|switches|cables|optics)": r"\1",
    ".*(ports|tiers|uplinks|endpoints|leaves)": r"\1",
}
_VAGUE = (units.COUNT, units.WHOLE, units.RATIO, units.USD)


def unit_label(figure: Figure) -> str:
    if figure.unit not in _VAGUE:
        return _BY_KIND.get(figure.unit, figure.unit.symbol)
    matches = ((re.fullmatch(names, figure.name), label) for names, label in _BY_NAME.items())
    return next((match.expand(label) for match, label in matches if match), figure.unit.symbol)
