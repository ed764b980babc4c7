"""Define `policy`, which prints the rights that a load needs."""

import sys

import click

from confold._cli.options import Choice, named_values, reads
from confold._cli.terminal import complain, hand_over
from confold._pipeline.plan import LoadPlan
from confold._pipeline.policy import write_policy
from confold._runtime.rights import Policy
from confold._tree.text import printable


@click.command("policy")
@reads()
@click.option(
    "-f", "--format", required=True, metavar="NAME", help="vault, iam, or that of a plugin."
)
@click.option(
    "--assume",
    multiple=True,
    callback=named_values,
    metavar="NAME=VALUE",
    help="Say what only the store knows: MOUNT=kv1|kv2|other for vault, and account, region, "
    "partition, kms or role for iam.",
)
@click.option("--watch", is_flag=True, help="Add what a watch needs to keep its leases.")
def policy_command(choice: Choice, format: str, assume: dict[str, str], watch: bool) -> None:
    """Print the least rights with which the profile and the view load.

    It contacts no store. If a load may need more, the policy says so, and the exit status is 1.

    \b
    Examples:
      confold policy -p prod --view web --format vault > web.hcl
      confold policy -p prod --format iam --assume account=123456789012
    """
    plan = choice.plan()
    policy = Policy(_title(choice, plan), assume, watch)
    text = write_policy(plan, format, policy)
    # A plugin's format may have no way to say so.
    if not policy.missing or "incomplete" in text.lower():
        hand_over(text)
    for note in dict.fromkeys(policy.notes):
        complain(printable(note), "dim")
    for warning in dict.fromkeys(policy.warnings):
        complain(f"WARNING: {printable(warning)}", "yellow")
    for problem in dict.fromkeys(policy.missing):
        complain(f"INCOMPLETE: {printable(problem)}")
    if policy.missing:
        sys.exit(1)


def _title(choice: Choice, plan: LoadPlan) -> str:
    chosen = [
        *([f"profile {plan.profile}"] if plan.profile else []),
        *(f"{name}={value}" for name, value in plan.vars.items()),
        *([f"view {choice.view}"] if choice.view else []),
        *(f"allow {pattern}" for pattern in choice.allow),
        *(f"deny {pattern}" for pattern in choice.deny),
        *(f"without {name}" for name in plan.skipped),
    ]
    return f"The rights that confold needs for {', '.join(chosen) or 'its sources'}."
