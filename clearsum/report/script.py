"""The one script of a page, and the policy that lets nothing else run."""

import base64
import hashlib
from pathlib import Path

from clearsum.display.scripts import drawing_script, plotly_script

TEMPLATES = Path(__file__).parent / "templates"


def page_script() -> str:
    own = (TEMPLATES / "document.js").read_text("utf-8")
    return "\n;\n".join([plotly_script(), drawing_script(), own])


def content_policy(script: str) -> str:
    """Let a page run this very script and no other, and fetch nothing."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
