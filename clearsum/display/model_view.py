"""What a model shows in a notebook."""

from clearsum.display.rendering import make_environment
from clearsum.display.summary import model_facts
from clearsum.format.model_file import ModelFile

COMPONENTS_SHOWN = 6


def show_model(file: ModelFile, name: str) -> str:
    template = make_environment().get_template("notebook_model.html")
    return template.render(model_facts(file, name, COMPONENTS_SHOWN))
