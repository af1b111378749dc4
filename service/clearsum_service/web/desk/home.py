"""The first page: the form, the search and the models, each for a key that may use it."""

from dataclasses import dataclass, field
from http import HTTPStatus

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from clearsum.model import Model

from ..calls.call import AnyKey, Call, MayPredict
from ..calls.pages import ModelName, chosen_model, on_thread, show_page
from ..calls.replies import TEMPLATES, Route
from ..inputs.form import Field, empty_fields, with_record, with_sent
from ..inputs.records import example_record
from .sent import read_sent
from .tickets import TICKET, new_ticket

# So that an example which is decided cannot pass for an applicant in the log.
EXAMPLE_REFERENCE = "example"

router = APIRouter(route_class=Route, include_in_schema=False)


@dataclass(frozen=True)
class Form:
    """`notice` names one of the messages in home.html. `earlier` is a decision that it links to."""

    model: Model
    fields: list[Field]
    ticket: str = field(default_factory=new_ticket)
    reference: str = ""
    reference_problem: str = ""
    notice: str = ""
    earlier: str = ""

    @property
    def has_problems(self) -> bool:
        return bool(self.reference_problem) or any(each.problem for each in self.fields)


@router.get("/")
async def home(call: AnyKey, name: ModelName = None, example: bool = False) -> Response:
    model = chosen_model(call, name)
    fields = await on_thread(empty_fields, model.metadata)
    if not example:
        return await show_form(call, Form(model, fields))
    fields = with_record(fields, example_record(model))
    return await show_form(call, Form(model, fields, reference=EXAMPLE_REFERENCE, notice="example"))


@router.post("/copy")
async def copy_to_form(call: MayPredict, name: ModelName = None) -> Response:
    """Open the form with a what-if's values. This decides nothing."""
    model, sent = chosen_model(call, name), await read_sent(call)
    fields = with_sent(await on_thread(empty_fields, model.metadata), sent)
    notice = "copied" if sent.get("id") == model.id else "replaced"
    ticket, reference = sent.get(TICKET) or new_ticket(), sent.get("reference", "")
    return await show_form(call, Form(model, fields, ticket, reference, notice=notice))


@router.get("/desk.js")
async def script(_: AnyKey) -> Response:
    return FileResponse(TEMPLATES / "desk.js")


async def show_form(call: Call, form: Form, status: int = HTTPStatus.OK) -> Response:
    models = list(call.worker.catalogue.models.values())
    return await show_page(call, "home.html", status, form=form, models=models)
