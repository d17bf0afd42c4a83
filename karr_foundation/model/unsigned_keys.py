"""Checks the keys of a signed chain's header that its signature does not cover.

In format 1 a signature covers only the header's id and sequence, and a job's covers only its document. So whoever can
push may add or change the other keys. A key passes only if it is known not to change what a command does.
"""

from ..documents.checking import shown
from . import header_keys, stamps
from .chain import Chain


def refusal(chain: Chain) -> str | None:
    """Say which key shows that the header of a signed chain has been altered, if one does.

    `job_plans.difference` compares the keys that a job's document gives, its format and its time zone.
    """
    header = chain.header
    wrong = [] if stamps.is_chain_id(header.id or "") else ["id"]  # Commands get it as KARR_CHAIN.
    if not header.signature:
        wrong += sorted(header.plan.keys() - header_keys.allowed_in("job"))
        wrong += ["scheduled"] if header.scheduled and stamps.seconds(header.scheduled) is None else []
        wrong += ["trigger"] if header.trigger not in ("manual", "schedule") else []
    elif (header.format or 1) == 1:
        wrong += sorted(header.plan.keys() - header_keys.allowed_in("format 1"))
        wrong += ["trigger"] if header.trigger not in (None, "plan", "coordinator") else []
    wrong += ["name"] if header.name not in (None, chain.name) else []
    return f"the key {shown(wrong[0])} was added to its header, or altered" if wrong else None
