"""A plug-in for stock PyTorch, for GPUs that no CUDA build serves."""

from collections.abc import Collection
from dataclasses import replace

from torchport.catalog.releases import facts, holds
from torchport.model.answers import Plan, Reason
from torchport.model.releases import PlugIn
from torchport.model.target import Target
from torchport.stages.plan.commands import install_command
from torchport.stages.plan.official import official_wheels


def plug_in_for(target: Target, versions: Collection[str]) -> PlugIn | None:
    """One that is meant for each of the target's GPUs, whether or not the system can install it."""
    for plug_in in facts().plug_ins if target.gpus else ():
        if plug_in.torch in versions and all(holds(plug_in.when, replace(target, gpus=(gpu,))) for gpu in target.gpus):
            return plug_in
    return None


def plug_in_plan(plug_in: PlugIn, target: Target) -> Plan | list[Reason]:
    """The official wheels that suit the CPU, and the plug-in on top."""
    cure = plug_in.workaround if plug_in.workaround and target.lacks(plug_in.workaround.lacks) else None
    stock = official_wheels(plug_in.torch, replace(target, gpus=()), cpu_build=False, cured=cure.step if cure else None)
    if isinstance(stock, list):
        return stock
    requirements = (*stock.requirements, plug_in.requirement)
    return replace(
        stock,
        plug_in=plug_in.name,
        requirements=requirements,
        command=install_command(target, requirements),
        instructions=plug_in.how,
        confirmed=plug_in.confirmed,
        reasons=(Reason("load-failure", cure.how),) if cure else (),
    )
