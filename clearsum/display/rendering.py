"""Fill templates. Every value is escaped, except the SVG of our own charts."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATES = Path(__file__).parent / "templates"


def make_environment(*more_folders: Path) -> Environment:
    return Environment(
        loader=FileSystemLoader([TEMPLATES, *more_folders]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
