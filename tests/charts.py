"""Read a page's charts, tables and words without a browser."""

import html
import json
import re

import numpy as np

FIGURE = re.compile(
    r'<figcaption>(?:\d+\. )?([^<]*) <span.*?<script type="application/json">(.*?)</script>', re.S
)


def charts_in(page):
    """Return what Plotly is given for each chart, by its title."""
    return {html.unescape(title): json.loads(spec) for title, spec in FIGURE.findall(page)}


def trace(chart, name):
    return next(each for each in chart["data"] if each.get("name") == name)


def ends_of(own, along="y"):
    """Return [2, places]: where a trace's error bars end."""
    values, bars = np.array(own[along], float), own[f"error_{along}"]
    return values + np.array([bars["arrayminus"], bars["array"]], float) * [[-1], [1]]


def without_scripts(page):
    return re.sub(r"<(script|style).*?</\1>", "", page, flags=re.S)


def words_in(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", without_scripts(page))).split())


def table_under(page, heading):
    """Return the rows of the first table after a heading, each as a dict."""
    table = page.partition(f"<h3>{heading}</h3>")[2].partition("</table>")[0]
    header, *rows = (
        list(map(html.unescape, re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row)))
        for row in table.split("<tr")[1:]
    )
    return [dict(zip(header, row, strict=True)) for row in rows]
