"""A script that stands in for a paid agent."""

import json

_REPORT = json.dumps({"type": "result", "subtype": "success", "num_turns": 3, "total_cost_usd": 0.25})

# It commits a file that is named after its card, hands the card off, and reports its cost.
AGENT = f"""set -e
echo "$KARR_ATTEMPT" >>"card$KARR_TASK"
git add "card$KARR_TASK"
git commit -qm "Work on card $KARR_TASK"
git karr-chain board handoff "$KARR_TASK" --claim "$KARR_CLAIM"
echo '{_REPORT}'
"""
