"""The sections of a plan that follow the step, for a cluster and a training time that are given."""

from types import SimpleNamespace

from sixnd.formula import Worksheet, ceil
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.machine import machine_for
from sixnd.reliability.finish import enter_percentiles, finish
from sixnd.reliability.goodput import reliability
from sixnd.reliability.spares import spares
from sixnd.scenario.inputs import Scenario
from sixnd.site.cost import cost
from sixnd.site.fabric import fabric
from sixnd.site.power import peak_power, power
from sixnd.site.rent import hourly_rent
from sixnd.units import COUNT, DAYS, SECONDS, WHOLE


def sections(training_days=60, step_seconds=None, speed=(1, 1), deadline_days=None, **given):
    inputs = Scenario.of({"params": "70B", "tokens": "15T", "gpus": 1024} | given)
    machine = machine_for(
        find_accelerator(inputs.gpu), gpus_per_node=inputs.gpus_per_node, nic_gbps=inputs.nic_gbps
    )
    sheet = Worksheet(inputs.figures())
    per_node = sheet.assume("gpus_per_node", machine.gpus_per_node, WHOLE, "", "")
    sheet.derive("nodes", ceil(sheet["gpus"] / per_node), WHOLE, "")
    sheet.derive("trainable_params", sheet["params"], COUNT, "")
    if step_seconds:
        sheet.enter("step_seconds", step_seconds, SECONDS, "", "given")
    spare_nodes = spares(sheet, inputs).whole
    between_steps = reliability(sheet, inputs)
    hourly_rent(sheet, inputs, machine)
    peak_power(sheet, inputs, machine)
    training = sheet.enter("training_days", training_days, DAYS, "", "given")
    days = sheet.derive("days", training / sheet["goodput"], DAYS, "")
    spread = finish(
        days.value,
        between_steps,
        speed_p10=speed[0],
        speed_p90=speed[1],
        deadline_days=deadline_days,
        confidence=inputs.confidence,
        start=inputs.start,
        seed=inputs.seed,
    )
    enter_percentiles(sheet, spread)
    return SimpleNamespace(
        sheet=sheet,
        days=days.value,
        spare_nodes=spare_nodes,
        reliability=between_steps,
        finish=spread,
        power=power(sheet, inputs, machine),
        fabric=fabric(sheet, inputs, machine),
        cost=cost(sheet, inputs, machine),
    )
