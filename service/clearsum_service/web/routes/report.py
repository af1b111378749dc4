"""A model's report, as a page."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from ..calls.call import AnyKey
from ..calls.pages import ModelName, chosen_model
from ..calls.replies import PAGE_HEADERS, Route

router = APIRouter(route_class=Route, include_in_schema=False)


@router.get("/report")
async def report(call: AnyKey, name: ModelName = None) -> Response:
    page = await call.worker.reports.page(chosen_model(call, name))
    return HTMLResponse(page, headers=PAGE_HEADERS)
