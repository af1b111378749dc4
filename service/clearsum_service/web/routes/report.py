"""A model's report, as a page, and the script that draws its charts."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from ...reports import SCRIPT_ADDRESS, report_script
from ..calls.call import AnyKey
from ..calls.pages import ModelName, chosen_model
from ..calls.replies import PAGE_HEADERS, Route

router = APIRouter(route_class=Route, include_in_schema=False)


@router.get("/report")
async def report(call: AnyKey, name: ModelName = None) -> Response:
    is_for_browser = "text/html" in call.request.headers.get("accept", "")
    page = await call.worker.reports.page(chosen_model(call, name), is_for_browser)
    return HTMLResponse(page, headers=PAGE_HEADERS)


@router.get(f"/{SCRIPT_ADDRESS}")
async def script(_: AnyKey) -> Response:
    content = await asyncio.to_thread(report_script)
    return Response(content, headers=PAGE_HEADERS, media_type="text/javascript")
