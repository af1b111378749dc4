"""Turn the options for reasons, the cut-off, points and actions into the model's policy."""

from collections.abc import Sequence

from clearsum.core.features import Feature
from clearsum.core.formula import Component
from clearsum.core.policy import Policy
from clearsum.editing.policy import PolicyChange, change_policy
from clearsum_training.options import Options
from clearsum_training.prepare.adverse import choose_adverse
from clearsum_training.prepare.target import Target


def make_policy(
    options: Options,
    target: Target,
    features: Sequence[Feature],
    joints: Sequence[Component],
    notes: list[str],
) -> Policy:
    # The options have been checked already, and there a text such as "null" is meant as it is.
    given = {name: getattr(options, name) for name in PolicyChange.model_fields}
    joined = [[features[each].name for each in joint] for joint in joints]
    policy = change_policy(
        Policy(), PolicyChange.model_construct(**given), target.task, features, joined
    )
    adverse = choose_adverse(options.adverse, options.target, target, notes)
    return policy.model_copy(update={"adverse": adverse})
