"""The one script of a page, and the policy that lets nothing else run."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

TEMPLATES = Path(__file__).parent / "templates"


def page_script() -> str:
    plotly = files("plotly").joinpath("package_data/plotly.min.js")
    parts = plotly, TEMPLATES / "charts.js", TEMPLATES / "document.js"
    return "\n;\n".join(each.read_text("utf-8") for each in parts)


def content_policy(script: str) -> str:
    """Let a page run this very script and no other, and fetch nothing."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
